//! Every code that an error can have. `docs/errors.md` is generated from this table.

use super::{Diagnosis, Status};

/// Declares [`Code`]. Each entry has its meaning as a comment, and its remedy after the arrow.
macro_rules! codes {
    ($($status:ident { $(#[doc = $meaning:literal] $name:ident => $remedy:literal,)+ })+) => {
        /// The cause of an error. A variant is spelled as users see it, so one search finds both.
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub(crate) enum Code { $($(#[doc = $meaning] $name,)+)+ }

        impl Code {
            /// In the order of the variants.
            pub(crate) const ALL: &[Entry] = &[$($(Entry {
                name: stringify!($name),
                status: Status::$status,
                meaning: $meaning,
                remedy: $remedy,
            },)+)+];
        }
    };
}

pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) status: Status,
    pub(crate) meaning: &'static str,
    pub(crate) remedy: &'static str,
}

impl Code {
    /// Reads a code that a record has stored. One from a later lexops gives nothing.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    pub(super) fn entry(self) -> &'static Entry {
        &Self::ALL[self as usize]
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Diagnosis {
        Diagnosis::from(self).hint(hint)
    }
}

codes! {
    Refused {
        /// An approval is of another release, is damaged, or is by a key that does not count.
        APPROVAL_INVALID => "Have a listed key approve these very files, with `lexops approve`.",
        /// A gzip or zstd file is cut short or damaged.
        ARCHIVE_DAMAGED => "Download or make the file again.",
        /// A file of the articles tree cannot be exported.
        ARTICLE_INVALID => "Derive the articles again.",
        /// A file of an index, a dataset or an evaluation is empty, or larger than the destination takes.
        ASSET_SIZE => "Split the file, or leave it out.",
        /// The attestation was signed under an authority that the attestation root does not know.
        ATTESTATION_AUTHORITY_UNKNOWN => "Name a newer root with `--attestation-root`.",
        /// The host's attestation is damaged, or its signature does not hold.
        ATTESTATION_INVALID => "Fetch the release again. If it still fails, do not use it.",
        /// GitHub's attestation was required, and the folder has none.
        ATTESTATION_MISSING => "Get the release with `lexops fetch`, which saves it.",
        /// A source repository lacks the configured branch.
        BRANCH_MISSING => "Push the branch, or correct its name in `lexops.toml`.",
        /// The migration needs a protected branch.
        BRANCH_UNPROTECTED => "Turn on the protections that the message lists.",
        /// The signed channels have expired.
        CHANNELS_EXPIRED => "Check the clock and the mirror. Maintainers run `lexops channel renew`.",
        /// A file of the signed channels is missing, damaged, or of another version.
        CHANNELS_INVALID => "Try again, or read from another place. Maintainers run `lexops channel renew --rebuild`.",
        /// There are no signed channels where they were expected.
        CHANNELS_MISSING => "Check the address or the store. Maintainers run `lexops channel renew`.",
        /// The signed channels are older than, or differ from, those that the folder has seen.
        CHANNELS_ROLLBACK => "Read from a source that is up to date.",
        /// The channel names no release.
        CHANNEL_EMPTY => "`lexops channel show` lists the channels.",
        /// A checkout has changes that are not committed. `ticket checkout` exits 2 with it.
        CHECKOUT_DIRTY => "Commit or undo them. `publish files` also takes `--allow-dirty`.",
        /// A folder's own `SHA256SUMS` is wrong or incomplete.
        CHECKSUMS_WRONG => "Make it again, or leave it out with `--exclude SHA256SUMS`.",
        /// A source commit is not on its repository's main branch.
        COMMIT_NOT_ON_BRANCH => "Push or merge the commit.",
        /// A Parquet file does not hold the rows of its JSON Lines.
        DATASET_DIFFERS => "Convert the file again.",
        /// A document has another schema than the one that was expected.
        DOCUMENT_FOREIGN => "Check that it is the right file. If a later lexops wrote it, upgrade.",
        /// A document or a key cannot be parsed, or breaks a rule of its format.
        DOCUMENT_INVALID => "Correct what the message names, or get the file again.",
        /// A document is larger than its limit.
        DOCUMENT_TOO_LARGE => "Check that it is the right file.",
        /// No evaluation is staged under the tag.
        DRAFT_MISSING => "Run `lexops stage evaluation`.",
        /// An effect's id is malformed, or a row of the ledger does not agree with its effect.
        EFFECT_IDENTITY => "Check the id. For a row, delete the ledger, `.lexops/state/effects.sqlite`, and run again.",
        /// The ledger does not let the effect run.
        EFFECT_POLICY => "Read the effect with `lexops effects show`.",
        /// An effect's result is malformed, or names another effect.
        EFFECT_RECEIPT => "Report it as a bug.",
        /// The system's random numbers repeat.
        EFFECT_TOKENS => "Mend the machine's source of randomness.",
        /// The example fleet's application failed.
        EXAMPLE_FAILED => "Make a new example with `lexops init --example DIR`.",
        /// A row has a field that the schema lacks.
        FIELD_UNKNOWN => "Add `--infer`, or give another schema with `--schema`.",
        /// A file changed after it was hashed.
        FILE_CHANGED => "Put it back and run again, or give the publication up with `lexops abandon`.",
        /// A file that a manifest, a ticket or the configuration names is not there.
        FILE_MISSING => "Fetch, build or commit the file.",
        /// A folder has a file that is not part of the release.
        FILE_UNLISTED => "Move that file away, or fetch into an empty folder.",
        /// A flow's compiled files do not agree with its source.
        FLOW_DRIFT => "Run `lexops flow compile`, and review what it changes.",
        /// A flow's source is wrong.
        FLOW_INVALID => "Correct the place that the message shows.",
        /// A folder holds nothing to publish or export.
        FOLDER_EMPTY => "Check the path, and any `--exclude`.",
        /// A hook exited with a failure.
        HOOK_FAILED => "Read the hook's output in the message.",
        /// A hook succeeded, and did not write its output.
        HOOK_OUTPUT_MISSING => "Make it write to the path that `{out}` stands for.",
        /// A hook ran past its time limit.
        HOOK_TIMED_OUT => "Raise its `timeout_seconds`, or find out why it hangs.",
        /// The host lacks attestations, drafts or conditional writes, and this needs them.
        HOST_UNSUPPORTED => "Follow the hint. Releases can go to github.com, GHE.com, the embedded host, or an S3 server with conditional writes.",
        /// A role's identity provider has changed since the sign-off was asked for.
        HUMAN_IDENTITY_DRIFT => "Run `lexops flow next`, and answer the new request.",
        /// A role is set to one name, and the sign-off gives another.
        HUMAN_MISMATCH => "Have that person sign off, or change the role in `lexops.toml`.",
        /// The channels are signed by another key than the configured one.
        KEY_HANDOVER_NEEDED => "Use that key. Or run `lexops channel renew` with `--old-key` or `--old-key-lost`.",
        /// A file or the notes hold a private key of the project.
        KEY_IN_RELEASE => "Take the key out. If others have had the file, revoke and rotate the key.",
        /// The key is retired, so it counts only for the earlier releases that the trust roots keep.
        KEY_RETIRED => "Use the current key, or a source that is up to date.",
        /// The key is revoked, so its signature does not count.
        KEY_REVOKED => "Use a later release. To sign, run `lexops key rotate`.",
        /// The signing key is disabled, expired or exportable.
        KEY_UNFIT => "Change its settings, or pin another version.",
        /// The key is not in the trust roots, or may not sign releases.
        KEY_UNTRUSTED => "Get the project's current trust roots.",
        /// A hook of the migration changed nothing, or changed files that are not committed.
        MIGRATION_CHANGES => "Mend the hook, or `migration.corpus_paths`.",
        /// A corpus was rebuilt from code that does not lead to the migration's.
        MIGRATION_OTHER_CODE => "Migrate from that commit, or from a later one.",
        /// A corpus has not been rebuilt yet.
        MIGRATION_UNFINISHED => "Run the corpus phase first.",
        /// A value is not what it must be. The message gives both.
        MISMATCH => "If you gave the value, correct it. If a release holds it, do not use the release.",
        /// Two files of a release would have one name.
        NAME_TAKEN => "Rename one, or leave it out with `--exclude`.",
        /// No promotion record shows that the revision has ever had traffic.
        NEVER_PROMOTED => "Use `lexops deploy promote`, or add `--assume-served`.",
        /// The deriver's output changed although its input did not.
        NONDETERMINISM => "Mend the deriver. If the change is meant, commit one to `fleet.deriver_path`.",
        /// The notes are too long, or hold the marker of a draft.
        NOTES_INVALID => "Edit the notes.",
        /// The files have no signed manifest.
        NOT_A_RELEASE => "Check the folder or the tag. A dataset takes `lexops attestation verify`.",
        /// A pattern of `--only` matches no file of the release.
        NO_MATCH => "Check the pattern against the names in the message.",
        /// The tag looks like another product than the channel has.
        OTHER_PRODUCT => "Name a channel with `--channel`.",
        /// A Parquet file cannot be read or made.
        PARQUET_INVALID => "Check that it is the right file, or convert it again.",
        /// A path is not a regular file, leads out of its folder, or has a name that some system refuses.
        PATH_UNSAFE => "Put the file itself there, rename it, or leave it out.",
        /// The pointer names a later release, and never moves back.
        POINTER_AHEAD => "Publish a newer ticket or version.",
        /// The pointer has not reached the release, so its staged copy is kept.
        POINTER_BEHIND => "Run `lexops pointer advance TAG`.",
        /// No verified release has the current pointer.
        POINTER_UNAUTHENTIC => "Find out who wrote it. `--replace-pointer` overwrites it.",
        /// The publisher is disabled.
        PUBLISHER_DISABLED => "Enable it in the registry.",
        /// A lane tried to push to a ref that is not its own.
        PUSH_REFUSED => "Push only to the branch of the unit of work.",
        /// A step of `lexops rehearse` failed. It exits as that step did.
        REHEARSAL_FAILED => "Read the step's own error above it.",
        /// The repository or the bucket does not lock its releases.
        RELEASES_MUTABLE => "Turn immutable releases on, or a bucket's Object Lock, and run again.",
        /// The tag has no public release.
        RELEASE_MISSING => "Check the tag and the repository.",
        /// The maintainers have withdrawn the release.
        RELEASE_WITHDRAWN => "Use another. If you must have this one, give `fetch` and `verify` the flag `--allow-withdrawn`.",
        /// A hook wrote no report.
        REPORT_MISSING => "Make it write to the path that `{report}` stands for.",
        /// A sign-off is not for what the flow asks now.
        REQUEST_MISMATCH => "Run `lexops flow next`, and answer that request.",
        /// A revision failed to start.
        REVISION_FAILED => "Read its logs, then run `lexops deploy candidate --attempt 2`.",
        /// The app has no such revision.
        REVISION_MISSING => "`lexops deploy status` lists them.",
        /// A row is not one JSON object that fits the schema.
        ROW_INVALID => "Correct the line that the message names.",
        /// A row is larger than the limit.
        ROW_TOO_LONG => "Raise `--max-row-bytes`.",
        /// There is no row to infer a schema from.
        SCHEMA_EMPTY => "Give one with `--schema`.",
        /// A signature was not made by its key over these bytes.
        SIGNATURE_INVALID => "Fetch the release again. If it still fails, do not use it.",
        /// A release, or a root of the channels, has fewer signers than the threshold.
        SIGNERS_TOO_FEW => "Do not use it. If the maintainers have changed their keys, get their current trust roots.",
        /// A ticket's digest was taken with other line endings than git holds.
        SOURCE_LINE_ENDINGS => "Run `lexops fleet run`, which queues a new ticket.",
        /// Nothing is staged for the ticket, or under the tag and the pin.
        STAGING_EMPTY => "Check the pin, or run `lexops stage upload` or `lexops stage files`.",
        /// Staging holds a file that is no part of what was staged.
        STAGING_FOREIGN => "Move or delete that file, and run again.",
        /// An index's rows do not have the digest in its stamp.
        STAMP_CONTENT => "Build or copy the index again.",
        /// The corpus manifest or the generation that the index is checked against is unusable or inconsistent.
        STAMP_EVIDENCE => "Give the files of the ticket's commits.",
        /// The file cannot be read as an index.
        STAMP_MALFORMED => "Check that it is the right file, and that the build has ended.",
        /// An index was built from other sources than the ticket names.
        STAMP_PROVENANCE => "Build from what `lexops ticket checkout` gives.",
        /// The signature in an index's stamp is missing or wrong.
        STAMP_SIGNATURE => "Build or copy the index again.",
        /// The status branch holds more, or other, files than it may.
        STATUS_BRANCH_INVALID => "Remove what the message names from the branch.",
        /// The status branch does not exist.
        STATUS_BRANCH_MISSING => "Restore it. In a new fleet, add `--create-branch`.",
        /// A flow's run takes step after step, and never ends.
        STEP_LIMIT => "`lexops flow explain` shows which transitions undo each other.",
        /// The tag is at another commit than the checkout's head.
        TAG_NOT_AT_HEAD => "Build from the tag, choose another tag, or add `--allow-dirty`.",
        /// The ticket does not name the publisher.
        TICKET_LACKS_PUBLISHER => "`lexops ticket list` shows each publisher's tickets.",
        /// No ticket names the publisher.
        TICKET_MISSING => "Run `lexops ticket build --queue`.",
        /// A folder has more files or bytes than one release can hold.
        TREE_TOO_LARGE => "Leave some out with `--exclude`, or publish several releases.",
        /// A name, a digest or a time does not have its form.
        VALUE_MALFORMED => "Write it as the message says.",
        /// A flow's step ran, and did not have its declared result.
        VERIFICATION_FAILED => "`lexops flow explain` shows what was observed.",
        /// Another workflow has the name of a generated one.
        WORKFLOW_DUPLICATE => "Delete or rename the other.",
        /// A generated workflow does not agree with `lexops.toml`.
        WORKFLOW_STALE => "Run `lexops workflows write`.",
        /// A corpus has lost too many works in one night.
        WORKS_LOST => "If the loss is real, commit it to the corpus by hand.",
        /// The flow does not ask for this work now.
        WORK_NOT_REQUESTED => "`lexops flow next` shows what it asks for.",
        /// The output of a flow's work is not what the flow declares.
        WORK_OUTPUT_INVALID => "Correct the output, and hand it in again.",
        /// The command does not apply to the work in its present state.
        WORK_STATE => "`lexops flow next` shows that state.",
    }
    Usage {
        /// The board cannot listen at that address.
        ADDRESS_UNUSABLE => "Choose another `--host` or `--port`.",
        /// `lexops.toml` or a variable is wrong, or lacks what the command needs.
        CONFIG_INVALID => "Correct what the message names.",
        /// There is no `lexops.toml` in this folder or above.
        CONFIG_MISSING => "Run `lexops init`. To read releases, give `--repo` and `--trust-roots`.",
        /// GitHub would not start the workflow.
        DISPATCH_REFUSED => "Give the token Actions write, and commit the generated workflow.",
        /// No single effect has that id.
        EFFECT_UNKNOWN => "`lexops effects list` shows them all.",
        /// A path is missing, of the wrong type, or not permitted.
        FILE_UNUSABLE => "Check the path and its permissions.",
        /// The project has no flow.
        FLOW_MISSING => "Run `lexops flow init`.",
        /// The folder holds files that the command would replace or mix with.
        FOLDER_IN_USE => "Choose an empty folder. `fetch` also takes `--force`.",
        /// A later lexops wrote the store or the ledger.
        FORMAT_TOO_NEW => "Upgrade lexops.",
        /// git cannot be started.
        GIT_MISSING => "Install git 2.31 or later.",
        /// Another user owns the checkout, so git will not read it.
        GIT_UNSAFE_DIRECTORY => "If you trust that user, run the command in the hint.",
        /// git cannot work with a local repository.
        GIT_UNUSABLE => "Mend the repository, or the settings of git.",
        /// The channel or the publisher has no release.
        HISTORY_EMPTY => "Check `--channel`, `--publisher` and `--repo`.",
        /// A hook's or a lane's program cannot be started.
        HOOK_NOT_STARTED => "Check its `command` in `lexops.toml`.",
        /// The trust roots already have that id, or that key.
        KEY_ID_TAKEN => "Leave `--key-id` out.",
        /// The trust roots have no key with that id.
        KEY_UNKNOWN => "`lexops key show` lists them.",
        /// The signing key is missing, or is not a plain P-256 key in PEM.
        KEY_UNUSABLE => "Check `[signing]`, `LEXOPS_SIGNING_KEY`, and the passphrase or PIN.",
        /// No lane of that name has a command.
        LANE_UNKNOWN => "Check `[lanes]` in `lexops.toml`.",
        /// There is no way to log in to Azure, AWS or Vault.
        LOGIN_MISSING => "For Azure, set `azure.login`, `LEXOPS_AZURE_LOGIN` or `LEXOPS_SAS_URL`. For AWS or Vault, follow the hint.",
        /// The token's owner is not a trusted author.
        LOGIN_UNTRUSTED => "Add the login to `lanes.trusted_authors`.",
        /// `--confirmation` is not the configured text.
        NOT_CONFIRMED => "Give the text of `migration.confirmation`.",
        /// No night is waiting to be collected.
        NOT_DISPATCHED => "Run `lexops fleet dispatch`.",
        /// The command needs a blob store, and the project has none.
        NO_BLOB_STORE => "Set `blobs.kind` in `lexops.toml`.",
        /// A release's notes do not name one of its source repositories.
        ORIGIN_UNKNOWN => "Name it with the flag in the hint.",
        /// The output's path holds a file of another kind.
        OUTPUT_OCCUPIED => "Name another output, or delete that file.",
        /// Nobody has given the digests of the staged files.
        PINS_MISSING => "Give those that `lexops stage upload` printed.",
        /// The registry has no such publisher, or it is not enabled.
        PUBLISHER_UNKNOWN => "Use one that the message lists.",
        /// git would not run the hook that limits what a lane pushes.
        PUSH_HOOK_UNUSABLE => "Unset `core.hooksPath`, and use a disk on which programs may run.",
        /// A configured path is not a git repository.
        REPOSITORY_MISSING => "Check `git.url` in `lexops.toml`.",
        /// The run that `--run-id` names belongs to another flow, entry or input.
        RUN_MISMATCH => "Leave `--run-id` out to start another run.",
        /// There is no such run of a flow.
        RUN_UNKNOWN => "`lexops flow list` shows this machine's runs.",
        /// The file given with `--schema` is not a dataset schema.
        SCHEMA_INVALID => "Correct what the message names.",
        /// The project's embedded store is not in this folder.
        STORE_MISSING => "Copy `.lexops/store` here, or run `lexops init --new-store`.",
        /// Several releases could be meant.
        TAG_NEEDED => "Name one with `--tag`.",
        /// `--since` names no release of this history.
        TAG_UNKNOWN => "Leave `--since` out to see them all.",
        /// No single ticket has that id.
        TICKET_UNKNOWN => "`lexops ticket list --all` shows their ids.",
        /// The command needs a token for GitHub.
        TOKEN_MISSING => "Set the variable that the message names.",
        /// The threshold could not be met: there are too few keys, or this kind of release holds one signature.
        THRESHOLD_UNREACHABLE => "Add a key, or lower the threshold with `lexops key threshold`.",
        /// The command has no trust roots that it may use.
        TRUST_ROOTS_NEEDED => "Name a file with `--trust-roots`, outside the folder being checked.",
        /// The signed channels know of a later change of the keys than the trust-roots file does.
        TRUST_ROOTS_STALE => "Get the current file.",
        /// The command line is wrong.
        USAGE => "Read the command's `--help`.",
        /// A workflow's file exists, and lexops did not generate it.
        WORKFLOW_FOREIGN => "Move it aside, or run `lexops workflows write --force`.",
    }
    Waiting {
        /// An evaluation's admission is valid for longer than a run waits.
        ADMISSION_LIVE => "Run again nearer the time in the message.",
        /// A release has fewer signers than the threshold, and nothing has been published.
        APPROVALS_NEEDED => "Have others run `lexops approve`, and pass their files with `--approval`.",
        /// The commit's required checks have not ended.
        CHECKS_PENDING => "Run again once they have.",
        /// A change that must not be repeated may have been made.
        EFFECT_UNCERTAIN => "Look at the service. The hint says how to go on if it was not.",
        /// A change of the keys or of the threshold has too few signers so far.
        KEY_CHANGE_WAITING => "Add `--key`, or have others run `lexops key approve`. Then run the same command again.",
        /// An evaluation's draft holds no signed evidence yet.
        NOT_PREPARED => "Run the same command with `--phase prepare` first.",
    }
    Conflict {
        /// The draft, or the release's folder in a bucket, holds another file under an asset's name.
        ASSET_TAKEN => "Run `lexops abandon`, and publish again.",
        /// Another writer has moved the branch.
        BRANCH_DIVERGED => "Run again.",
        /// The signed channels could not be written, although nobody else has changed them.
        CHANNELS_CONTENDED => "Run again. If it stays so, look for a file in the store that lexops did not write.",
        /// Another run has taken the publication over, or it was abandoned.
        CLAIM_LOST => "`lexops status` shows where it stands. Running again is safe.",
        /// The tag has drafts that are not this evaluation's.
        DRAFT_AMBIGUOUS => "Delete the unwanted ones at the host.",
        /// Someone has deleted the draft.
        DRAFT_GONE => "Run `lexops abandon`, and publish again.",
        /// Another run on this machine has taken the effect over.
        EFFECT_CLAIM_LOST => "Run again.",
        /// A file changed while the flow was being compiled.
        FLOW_COMPILE_INPUT_CHANGED => "Run again.",
        /// A file that the flow would generate exists, and is not its own.
        FLOW_FILE_FOREIGN => "Move it aside, or rename the flow or its entry.",
        /// Another run is fetching into the folder, or something changed it during the download.
        FOLDER_BUSY => "Wait until that has ended, and run again.",
        /// Another worker holds the working copy.
        LEASE_HELD => "Wait until it has ended, or use another working copy.",
        /// A run of Lex's former scripts holds the claim.
        LEGACY_CLAIM => "Make sure that it has ended, and add `--take-over RUN_ID`.",
        /// Another process has held a lock for 30 s.
        LOCK_BUSY => "Wait for it, or end it if it is suspended.",
        /// A later ticket has replaced the migration's.
        MIGRATION_SUPERSEDED => "Go on with `lexops fleet run`.",
        /// The pointer has changed since the release was sealed.
        POINTER_MOVED => "If the release is public, run `lexops pointer advance`; if not, `lexops abandon`.",
        /// Another run moved the pointer, or changed the channels, first. Only the ledger shows it.
        POINTER_SWAP_LOST => "None is needed: the run reads them again.",
        /// The host would not make the draft public.
        PUBLICATION_REJECTED => "Mend the cause in the message, and run again.",
        /// The newest promotion record does not agree with the app's traffic.
        RECEIPT_DIFFERS => "`lexops deploy status` shows who has the traffic.",
        /// The tag is public already, with other contents.
        RELEASE_DIFFERS => "Publish under a new tag or ticket.",
        /// A public dataset lacks some of its files.
        RELEASE_INCOMPLETE => "If it is not immutable, delete it. Otherwise publish a later commit.",
        /// The release has become public, so its draft cannot be changed.
        RELEASE_PUBLIC => "Run again. A new evaluation needs a new report.",
        /// A revision is active, and has no traffic.
        REVISION_ACTIVE => "Once no run uses it, run `lexops deploy deactivate`.",
        /// The revision has traffic, so it is left as it is.
        REVISION_HAS_TRAFFIC => "`lexops deploy status` shows each revision's traffic.",
        /// Another process is driving the flow's run.
        RUN_BUSY => "Wait until it has ended.",
        /// An unfinished publication of the tag has other contents.
        SEALED_DIFFERENTLY => "Finish it with its own files, or run `lexops abandon`.",
        /// A staged file changed while it was in use.
        STAGING_CHANGED => "Wait for the other upload to end, and look at what is staged.",
        /// A publication depends on the staged files.
        STAGING_IN_USE => "Finish it, or run `lexops abandon`.",
        /// Other bytes are staged under the same name.
        STAGING_OCCUPIED => "Add `--replace` to overwrite them.",
        /// A deleted release once had the tag, so it can never be used again.
        TAG_SPENT => "Publish under a new tag or ticket. If `status` lists this attempt, run `lexops abandon`.",
        /// The tag has appeared at another commit.
        TAG_TAKEN => "Run `lexops abandon`. Delete the tag if it is a mistake.",
        /// The release is public, or may be about to be.
        TOO_LATE_TO_ABANDON => "Finish the publication.",
        /// The app's traffic is not where the command expects it.
        TRAFFIC_DIFFERS => "`lexops deploy status` shows where it is.",
        /// Another run has taken the night over.
        TURN_LOST => "None is needed: that run does the work.",
    }
    Unavailable {
        /// The ledger or the embedded store's catalog is damaged.
        DATABASE_DAMAGED => "Delete a damaged ledger. Restore a damaged store from a copy.",
        /// SQLite failed, or another run has held the database for 30 s.
        DATABASE_FAILED => "End any suspended run, and run again.",
        /// The disk has no room.
        DISK_FULL => "Free some space, and run again.",
        /// A signal ended the run.
        INTERRUPTED => "Run again.",
        /// A file could not be read or written.
        IO_FAILED => "Run again.",
        /// A revision did not reach its state in time.
        NOT_READY => "Run again, or raise `deploy.patience_seconds`.",
        /// The host does not yet show a tag, a release or an attestation.
        NOT_VISIBLE => "Run again.",
        /// A flow could not read the present state.
        OBSERVATION_UNAVAILABLE => "Run again.",
        /// A service refused the credential or the request.
        SERVICE_DENIED => "Grant what the hint names, and run again.",
        /// A service gave no usable answer.
        SERVICE_UNAVAILABLE => "Run again.",
    }
}
