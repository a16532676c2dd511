//! The files to convert, in `gzip -6` as a release has them. Each function gives their names.
//!
//! They are streamed, because a child's peak of memory starts at its parent's.

use std::{
    io::{self, BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
};

use fastrand::Rng;
use serde_json::json;

/// Lex's two real files, or else generated rows.
pub fn provisions(folder: &Path) -> Vec<String> {
    let real = lexops_peers::shared::data_folder().join("provisions");
    if !real.is_dir() {
        println!("{} is absent, so the rows are generated", real.display());
        return vec![gzip(folder, "generated", generate)];
    }
    let recompress = |publisher| {
        // The `zstd` program keeps these files' 128 MiB window out of this process.
        let mut zstd = Command::new("zstd");
        zstd.arg("-dc").arg(real.join(format!("{publisher}-provisions.jsonl.zst")));
        gzip(folder, publisher, |out| {
            let mut zstd = zstd.stdout(Stdio::piped()).spawn()?;
            io::copy(&mut zstd.stdout.take().unwrap(), out)?;
            zstd.wait().map(|status| assert!(status.success()))
        })
    };
    ["eu-eurlex", "lu-legilux"].map(recompress).into()
}

pub fn repeated(folder: &Path, input: &str, times: usize) -> String {
    let name = "repeated.jsonl.gz";
    let mut out = fs_err::File::create(folder.join(name)).unwrap();
    for _ in 0..times {
        io::copy(&mut fs_err::File::open(folder.join(input)).unwrap(), &mut out).unwrap();
    }
    name.to_owned()
}

/// Six different rows of exactly 64 MiB, whose text hardly compresses.
pub fn annexes(folder: &Path) -> String {
    gzip(folder, "annexes", |out| {
        let mut rng = Rng::with_seed(1);
        for _ in 0..6 {
            out.write_all(br#"{"text_md":""#)?;
            for _ in r#"{"text_md":""}"#.len()..64 << 20 {
                out.write_all(&[rng.alphanumeric() as u8])?;
            }
            out.write_all(b"\"}\n")?;
        }
        Ok(())
    })
}

/// Works in five versions, each of which amends about half of the articles.
fn generate(out: &mut dyn Write) -> io::Result<()> {
    let rng = &mut Rng::with_seed(1);
    let words = Vec::from_iter(
        (0..5_000).map(|n| String::from_iter((0..3 + n % 8).map(|_| rng.lowercase()))),
    );
    let mut prose = |most: usize| {
        let word = |rng: &mut Rng| &*words[(rng.f64().powi(3) * words.len() as f64) as usize];
        Vec::from_iter((0..rng.usize(..most)).map(|_| word(rng))).join(" ")
    };
    for work in 0..1_000 {
        let (title, mut articles) = (prose(30), Vec::from_iter((0..40).map(|_| prose(700))));
        for year in 2020..2025 {
            for (number, text) in articles.iter_mut().enumerate() {
                if (number + year) % 2 == 0 {
                    *text = format!("{text}\n{}", prose(40));
                }
                let row = json!({
                    "provision_id": format!("act-{work}:{year}#{number}"),
                    "lex_id": format!("act-{work}:{year}"),
                    "num": number.to_string(),
                    "title": title,
                    "text_md": text,
                });
                writeln!(out, "{row}")?;
            }
        }
    }
    Ok(())
}

fn gzip(folder: &Path, stem: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let name = format!("{stem}.jsonl.gz");
    let file = fs_err::File::create(folder.join(&name)).unwrap().into_file();
    let mut gzip =
        Command::new("gzip").arg("-6").stdin(Stdio::piped()).stdout(file).spawn().unwrap();
    let mut pipe = BufWriter::new(gzip.stdin.take().unwrap());
    write(&mut pipe).and_then(|()| pipe.flush()).unwrap();
    drop(pipe);
    assert!(gzip.wait().unwrap().success());
    name
}
