//! `completions`, `man`, `reference` and `errors`: what is generated from the commands and codes.

use std::{fmt::Write, path::PathBuf};

use clap::{Arg, Args, Command};
use clap_complete::Shell;
use serde_json::json;

use super::{Output, help};
use crate::{
    error::{Code, Result},
    system::disk,
};

#[derive(Args)]
pub(super) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self) -> Output {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut help::command(), "lexops", &mut script);
        let script = String::from_utf8_lossy(&script);
        Output::new(json!({ "script": script })).line(script.trim_end())
    }
}

#[derive(Args)]
pub(super) struct Man {
    /// The folder to write them to, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Man {
    pub(super) fn run(self) -> Result<Output> {
        let mut written = Vec::new();
        for command in tree(&root()) {
            let (page, mut roff) = (clap_mangen::Man::new(command.clone()), Vec::new());
            page.render(&mut roff)?;
            let path = self.out.join(page.get_filename());
            disk::write(&path, &roff)?;
            written.push(path.display().to_string());
        }
        let summary = format!("Wrote {} pages to {}", written.len(), self.out.display());
        Ok(Output::new(json!({ "written": written })).line(summary))
    }
}

pub(super) fn reference() -> Output {
    let root = root();
    let mut page = "# Command reference\n\nThis page lists every command and flag, as `--help` does. \
        `lexops reference` generates it.\n[Scripting](scripting.md) describes `--json` and the exit \
        codes, and the [glossary](glossary.md) defines the terms.\n\nEvery command accepts these:\n"
        .to_owned();
    table(&mut page, root.get_arguments().filter(|argument| argument.is_global_set()));
    for (title, names) in help::GROUPS {
        let _ = write!(page, "\n## {title}\n");
        let commands = names.iter().filter_map(|name| root.find_subcommand(name)).flat_map(tree);
        commands.filter(|it| !it.has_subcommands()).for_each(|it| section(&mut page, it));
    }
    Output::new(json!({ "markdown": page })).line(page.trim_end())
}

fn section(page: &mut String, command: &Command) {
    let name = command.get_bin_name().unwrap_or_default();
    let about = command.get_about().unwrap_or_default();
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let _ = write!(page, "\n### `{name}`\n\n{about}.\n\n```text\n{usage}\n```\n");
    let is_own = |it: &&Arg| !it.is_global_set() && !it.is_hide_set() && it.get_id() != "help";
    table(page, command.get_arguments().filter(is_own));
    let examples = help::examples(name.trim_start_matches("lexops "));
    if !examples.is_empty() {
        let _ = write!(page, "\n```sh\n{}\n```\n", examples.join("\n"));
    }
}

pub(super) fn errors() -> Output {
    let mut page = "# Error codes\n\n`lexops errors` generates this page. With `--json`, a failure has \
        one of these codes as `error.code`.\nIts message names the facts, and its hint often gives the \
        exact command.\n"
        .to_owned();
    for group in Code::ALL.chunk_by(|one, other| one.status == other.status) {
        let (exit, title) = (group[0].status as u8, group[0].status);
        let _ = write!(
            page,
            "\n## {title:?}: exit {exit}\n\n| Code | Meaning | Remedy |\n|---|---|---|\n"
        );
        for code in group {
            let _ = writeln!(page, "| `{}` |{} | {} |", code.name, code.meaning, code.remedy);
        }
    }
    Output::new(json!({ "markdown": page })).line(page.trim_end())
}

fn root() -> Command {
    let mut root = help::command().disable_help_subcommand(true);
    root.build();
    root
}

/// A command, and each one under it that is not hidden.
pub(super) fn tree(command: &Command) -> Vec<&Command> {
    let below = command.get_subcommands().filter(|command| !command.is_hide_set()).flat_map(tree);
    [command].into_iter().chain(below).collect()
}

fn table<'a>(page: &mut String, arguments: impl Iterator<Item = &'a Arg>) {
    for (at, argument) in arguments.enumerate() {
        if at == 0 {
            page.push_str("\n| Argument | Meaning |\n|---|---|\n");
        }
        let mut help = argument.get_help().unwrap_or_default().to_string();
        if argument.get_action().takes_values() && !argument.is_hide_default_value_set() {
            for value in argument.get_default_values() {
                let _ = write!(help, " [default: {}]", value.display());
            }
            let values = argument.get_possible_values();
            if !values.is_empty() {
                let _ = write!(
                    help,
                    ": {}",
                    crate::error::listed(values.iter().map(|it| it.get_name()))
                );
            }
        }
        let help = help.replace('|', "\\|").replace('<', "\\<");
        let _ = writeln!(page, "| `{argument}` | {} |", help.trim());
    }
}
