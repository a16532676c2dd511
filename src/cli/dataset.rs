//! `dataset`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{Args, Subcommand, value_parser};
use serde_json::json;

use super::{CliError, Output, Session};
use crate::{
    dataset::{
        Options, export,
        files::{self, Input},
    },
    documents::{DatasetSchema, json::pretty, text::counted},
    error::{Code, Result},
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Convert JSON Lines to Parquet
    Convert(Convert),
    /// Prove that a JSONL file and a Parquet file hold the same rows, or name the first difference
    Check {
        /// Plain, gzip or zstd; `-` is standard input
        jsonl: PathBuf,
        /// The Parquet file, which any program may have written
        parquet: PathBuf,
        #[command(flatten)]
        reading: Reading,
    },
    /// Print the schema that --infer would derive, or with no file the default one
    Schema {
        /// Plain, gzip or zstd JSONL; `-` is standard input
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        reading: Reading,
    },
    /// For a search service: write each publisher's provisions as JSON Lines
    Export {
        /// The tree, with <publisher>/works in it
        #[arg(long, value_name = "DIR")]
        articles: PathBuf,
        /// Where to write <publisher>-provisions.jsonl.gz
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        threads: Threads,
    },
}

#[derive(Args)]
pub(super) struct Convert {
    /// Plain, gzip or zstd JSONL; `-` is standard input. x.jsonl.gz becomes x.parquet
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write here, and not beside each input
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// The output of a single input
    #[arg(long, short, value_name = "FILE", conflicts_with = "out_dir")]
    out: Option<PathBuf>,
    /// The columns, as `lexops dataset schema` prints them [default: the 18 text columns of a legal provision]
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Derive the columns from every row of the inputs, which reads them twice
    #[arg(long, conflicts_with = "schema")]
    infer: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
pub(super) struct Reading {
    /// Refuse a longer row, not counting its line ending
    #[arg(
        long,
        value_name = "BYTES",
        default_value_t = Options::DEFAULT_MAX_ROW_BYTES,
        value_parser = value_parser!(u32).range(1..=i64::from(Options::HIGHEST_MAX_ROW_BYTES)),
    )]
    max_row_bytes: u32,
    #[command(flatten)]
    threads: Threads,
}

#[derive(Args)]
pub(super) struct Threads {
    /// How many threads to use; the result is the same [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Threads {
    fn options(&self) -> Options {
        let default = Options::default();
        Options { threads: self.threads.unwrap_or(default.threads), ..default }
    }
}

impl Reading {
    pub(super) fn options(&self) -> Options {
        Options { max_row_bytes: self.max_row_bytes, ..self.threads.options() }
    }
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Convert(convert) => convert.run(session).await,
            Self::Check { jsonl, parquet, reading } => {
                session.offline(move |reporter| {
                    let jsonl = Input::new(jsonl);
                    let rows = files::check(&jsonl, &parquet, &reading.options(), reporter)?;
                    let parquet = parquet.display().to_string();
                    let count = counted(rows as i64, "row");
                    Ok(Output::new(json!({ "jsonl": jsonl.path.to_string_lossy(), "parquet": parquet, "rows": rows }))
                        .line(format_args!("{jsonl} and {parquet} hold the same {count}")))
                }).await
            }
            Self::Schema { files, reading } => {
                let mut inputs: Vec<_> = files.into_iter().map(Input::new).collect();
                let schema = session.offline(move |reporter| match inputs.is_empty() {
                    true => Ok(DatasetSchema::default()),
                    false => Ok(files::infer(&mut inputs, None, &reading.options(), reporter)?.schema),
                }).await?;
                Ok(Output::new(&schema).line(String::from_utf8_lossy(&pretty(&schema)).trim_end()))
            }
            Self::Export { articles, out, threads } => {
                let exported = session.offline(move |reporter| export::export(&articles, &out, &threads.options(), reporter)).await?;
                let files = exported.iter().map(|it| {
                    json!({ "publisher": it.publisher, "jsonl": it.jsonl.to_string_lossy(), "rows": it.rows })
                });
                Ok(Output::new(json!({ "files": Vec::from_iter(files) }))
                    .lines(exported.iter().map(|it| format!("jsonl: {}", it.jsonl.display()))))
            }
        }
    }
}

impl Convert {
    async fn run(self, session: &Session) -> Result<Output> {
        let mut options = self.reading.options();
        if let Some(path) = &self.schema {
            let invalid =
                Code::SCHEMA_INVALID.hint("`lexops dataset schema FILE` prints one to start from");
            options.schema = disk::read_document(path).map_err(|error| error.recast(invalid))?;
        }
        let mut inputs: Vec<_> = self.files.into_iter().map(Input::new).collect();
        let is_named = self.out.is_some();
        let outputs: Vec<_> = match (self.out, &inputs[..]) {
            (Some(out), [_]) => vec![out],
            (Some(_), _) => {
                return Err(
                    CliError::Usage("--out takes one input; use --out-dir".to_owned()).into()
                );
            }
            (None, _) => inputs.iter().map(|input| input.output(self.out_dir.as_deref())).collect(),
        };
        files::check_outputs(&inputs, &outputs, is_named)?;
        let mut fallbacks = None;
        if self.infer {
            let spool = outputs[0].clone();
            (inputs, options, fallbacks) = session
                .offline(move |reporter| {
                    let inferred = files::infer(&mut inputs, Some(&spool), &options, reporter)?;
                    options.schema = inferred.schema;
                    Ok((inputs, options, Some(inferred.fallbacks)))
                })
                .await?;
        }

        let mut done = Vec::new();
        for (input, output) in inputs.into_iter().zip(outputs) {
            let (jsonl, parquet) = (input.path.display().to_string(), output.display().to_string());
            let options = options.clone();
            let converted = session
                .offline(move |reporter| files::convert(&input, &output, &options, reporter))
                .await?;
            session.print_now(format_args!("parquet: {parquet}"));
            let mut entry = json!(converted);
            (entry["jsonl"], entry["parquet"]) = (jsonl.into(), parquet.into());
            done.push(entry);
        }
        Ok(Output::new(match fallbacks {
            Some(fallbacks) => json!({ "files": done, "fallbacks": fallbacks }),
            None => json!({ "files": done }),
        }))
    }
}
