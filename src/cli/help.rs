//! The layout of `--help`: commands in groups, examples, and rare flags only where they apply.

use std::fmt::Write;

use clap::{
    Command, CommandFactory,
    error::{ContextKind, ContextValue},
};

use super::Cli;

/// Every command that is not hidden, the everyday ones first.
pub(super) const GROUPS: &[(&str, &[&str])] = &[
    ("Publish releases", &["init", "publish", "channel", "status", "doctor"]),
    ("Get releases", &["fetch", "verify", "mirror", "history"]),
    ("Work as a team", &["key", "approve", "stage", "workflows", "flow", "board"]),
    ("Tidy up and recover", &["cleanup", "abandon", "repair", "pointer", "effects"]),
    ("Check and convert", &["reproduce", "attestation", "artifact", "dataset"]),
    ("Run a search service", &["rehearse", "fleet", "ticket", "stamp", "lanes", "deploy"]),
    ("Set up your shell and editor", &["completions", "man", "schemas"]),
];

/// The heading of flags that most runs do without.
pub(super) const RARE: &str = "Rarely needed";
/// The heading of flags that mean nothing for a release of files.
pub(super) const INDEXES: &str = "For search indexes";

const FIRST_STEPS: &[&str] = &[
    "lexops init",
    "lexops publish files dist --tag v1.0.0",
    "lexops fetch --channel stable --out app",
];

/// Each is shown in the help of the command that it runs.
const EXAMPLES: &[&str] = &[
    "lexops init",
    "lexops init --github me/tool",
    "lexops init --s3 s3://my-bucket/tool",
    "lexops publish files dist --tag v1.2.0 --dry-run",
    "lexops publish files dist --tag v1.2.0 --notes-file NOTES.md",
    "lexops publish files dist --tag v1.3.0-rc.1 --channel beta --exclude '*.pdb'",
    "lexops channel show --from https://example.com/tool --trust-roots trust-roots.json",
    "lexops channel promote v1.3.0-rc.1 --to stable",
    "lexops channel withdraw v1.2.0 --reason 'It crashes on start'",
    "lexops fetch --repo me/tool --trust-roots trust-roots.json --out app",
    "lexops fetch --from https://example.com/tool --trust-roots trust-roots.json --out app",
    "lexops fetch v1.2.0 --only '*linux*' --out app",
    "lexops verify app --trust-roots trust-roots.json --tag v1.2.0",
    "lexops mirror site",
    "lexops mirror site --repo me/tool --trust-roots trust-roots.json",
    "lexops history --repo me/tool --trust-roots trust-roots.json",
    "lexops key add second --public-key second.pub.pem",
    "lexops key threshold 2 --key second.pem",
    "lexops key revoke release-1 --reason 'Laptop stolen' --keep-before 2026-03-01",
    "lexops approve dist --tag v1.2.0 --key second.pem --out approval.json",
    "lexops stage files dist --tag v1.2.0",
    "lexops flow run --input tag=v1.2.0",
    "lexops cleanup --tag v1.2.0",
    "lexops abandon --tag v1.2.0",
    "lexops reproduce v1.2.0 --repo me/tool --trust-roots trust-roots.json",
    "lexops dataset convert events.jsonl.gz --infer",
    "lexops dataset check events.jsonl.gz events.parquet",
    "lexops ticket checkout --publisher alpha --out work",
    "lexops stage upload --publisher alpha --db index-alpha.db --vectors index-alpha.vectors",
    "lexops publish index --publisher alpha",
];

/// Every command accepts the flags about GitHub's attestations. These are the ones that list them.
const READ_ATTESTATIONS: &[&str] =
    &["attestation verify", "doctor", "fetch", "history", "reproduce", "verify"];
const ATTESTATION_FLAGS: [&str; 2] = ["attestation_root", "trust_domain"];

const EXIT_CODES: &str = "  0  done, or already done
  1  refused, because a check failed
  2  bad usage or configuration
  3  waiting for a person or for work
  4  conflict with another writer
  5  a service was unavailable; running the same command again is safe";

/// The whole command line, as it is parsed and as it is described.
pub(super) fn command() -> Command {
    let root = Cli::command();
    let (heading, literal) = (*root.get_styles().get_header(), *root.get_styles().get_literal());
    let mut page = "{about}\n\n{usage-heading} {usage}\n\n".to_owned();
    let _ = writeln!(page, "{heading}First steps:{heading:#}\n  {}", FIRST_STEPS.join("\n  "));
    for (title, names) in GROUPS {
        let _ = writeln!(page, "\n{heading}{title}:{heading:#}");
        for name in *names {
            let about = root.find_subcommand(name).and_then(Command::get_about);
            let about = about.expect("a test compares the groups with the commands");
            let _ = writeln!(page, "  {literal}{name:<12}{literal:#} {about}");
        }
    }
    let _ = write!(
        page,
        "\n{heading}Options:{heading:#}\n{{options}}\n\n{heading}Exit codes:{heading:#}\n{EXIT_CODES}\n\n\
        `lexops COMMAND --help` describes one command."
    );
    let rare = root.get_arguments().filter(|it| ATTESTATION_FLAGS.contains(&it.get_id().as_str()));
    let rare = Vec::from_iter(rare.map(|flag| flag.clone().hide(false).help_heading(RARE)));
    describe(root.help_template(page), "", &rare)
}

/// Adds the examples and the rare flags to each command below `parent`, which is at `path`.
fn describe(parent: Command, path: &str, rare: &[clap::Arg]) -> Command {
    parent.mut_subcommands(|mut command| {
        let path = format!("{path} {}", command.get_name()).trim_start().to_owned();
        if READ_ATTESTATIONS.contains(&path.as_str()) {
            command = command.args(rare);
        }
        let (examples, heading) = (examples(&path), *command.get_styles().get_header());
        if !examples.is_empty() && !command.has_subcommands() {
            let examples = examples.join("\n  ");
            command = command.after_help(format!("{heading}Examples:{heading:#}\n  {examples}"));
        }
        describe(command, &path, rare)
    })
}

/// The examples of a command such as `channel show`, as they are typed in a shell.
pub(super) fn examples(path: &str) -> Vec<&'static str> {
    let start = format!("lexops {path}");
    let runs_it = |line: &&str| {
        line.strip_prefix(&start).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    EXAMPLES.iter().copied().filter(runs_it).collect()
}

/// Adds a tip for a command line that leaves a word out, as `lexops withdraw` does.
pub(super) fn with_tip(mut error: clap::Error, arguments: &[String]) -> clap::Error {
    let unknown = error.get(ContextKind::InvalidSubcommand).or(error.get(ContextKind::InvalidArg));
    let Some(word) = unknown.map(ToString::to_string) else { return error };
    let before = arguments.windows(2).find(|pair| pair[1] == word).map(|pair| pair[0].as_str());
    let root = Cli::command();
    let meant = match before.and_then(|name| root.find_subcommand(name)) {
        Some(parent) => {
            parent.find_subcommand("files").map(|_| format!("{parent} files DIR --tag TAG"))
        }
        None if ["rollback", "unpublish", "yank"].contains(&word.as_str()) => {
            Some("channel withdraw".to_owned())
        }
        None if ["release", "upload"].contains(&word.as_str()) => {
            Some("publish files DIR --tag TAG".to_owned())
        }
        // The words of the other commands, such as `list`, are too common to guess from.
        None => ["channel", "key", "dataset"]
            .into_iter()
            .filter_map(|name| root.find_subcommand(name))
            .find(|parent| parent.find_subcommand(&word).is_some())
            .map(|parent| format!("{parent} {word}")),
    };
    if let Some(meant) = meant {
        let tip = format!("did you mean `lexops {meant}`?");
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

#[cfg(test)]
mod tests {
    use super::{super::manual::tree, *};

    #[test]
    fn each_command_is_in_one_group() {
        let root = command();
        let shown = root.get_subcommands().filter(|command| !command.is_hide_set());
        let mut shown = Vec::from_iter(shown.map(Command::get_name));
        let mut grouped = Vec::from_iter(GROUPS.iter().flat_map(|(_, names)| *names).copied());
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, shown);
    }

    #[test]
    fn each_flag_is_explained() {
        let root = command();
        for command in tree(&root) {
            for flag in command.get_arguments() {
                let help = flag.get_help().unwrap_or_default().to_string();
                assert!(help.starts_with(char::is_uppercase), "{}: {}", command, flag.get_id());
            }
        }
    }

    #[test]
    fn each_example_is_accepted() {
        let quoted_or_plain = regex::Regex::new(r"'[^']*'|\S+").unwrap();
        for line in FIRST_STEPS.iter().chain(EXAMPLES) {
            let words = quoted_or_plain.find_iter(line).map(|it| it.as_str().trim_matches('\''));
            assert_eq!(command().try_get_matches_from(words).err().map(|it| it.to_string()), None);
        }
    }
}
