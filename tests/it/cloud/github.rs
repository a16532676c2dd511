//! GitHub's traps, one by one.

use lexops_peers::{Fault, GitHub, github::Quirks};
use serde_json::json;

use crate::support::{CloudFleet, PUBLISH, Tool};

const RELEASES: &str = "/repos/me/tool/releases";

fn refusal(status: u16, headers: &[(&'static str, String)], message: &str) -> Fault {
    Fault::Refuse {
        status,
        headers: headers.to_vec(),
        body: json!({ "message": message }).to_string(),
    }
}

#[test]
fn a_write_whose_reply_is_lost_is_read_back_and_not_sent_again() {
    let tool = Tool::new();
    let GitHub { api, uploads, .. } = &tool.github;
    let writes = [
        (api, "POST /releases$"),
        (api, "POST /git/refs"),
        (uploads, "POST name=tool.tar.gz"),
        (api, "PATCH /releases/"),
    ];
    tool.github.state().quirks.lag = 0;
    for (server, pattern) in writes {
        server.fail(pattern, 1, Fault::LoseReply);
    }
    tool.ok(Tool::PUBLISH);
    tool.assert_finished();
    // The second PATCH makes it the latest.
    assert_eq!(writes.map(|(server, pattern)| server.requests(pattern).len()), [1, 1, 1, 2]);
}

#[test]
fn a_draft_that_is_listed_late_is_not_made_twice() {
    let tool = Tool::with(Quirks { lag: 3, ..Quirks::default() });
    tool.github.api.fail("POST /releases$", 1, Fault::LoseReply);
    tool.ok(Tool::PUBLISH);
    assert_eq!(tool.github.api.requests("POST /releases$").len(), 1);
    tool.assert_finished();
}

#[test]
fn a_starter_asset_is_deleted_before_its_name_is_used_again() {
    let tool = Tool::new();
    tool.github.state().broken_uploads = 2;
    tool.run(Tool::PUBLISH).exits(0).says("HTTP 502");
    assert_eq!(tool.github.api.requests("DELETE /assets/").len(), 2);
    assert!(tool.github.uploads.log().iter().all(|upload| upload.status != 422));
    tool.assert_finished();
}

#[test]
fn assets_with_no_digest_are_downloaded_to_be_checked() {
    let tool = Tool::with(Quirks { lacks_digests: true, ..Quirks::default() });
    tool.github.api.fail("PATCH /releases/", 3, Fault::status(500));
    tool.run(Tool::PUBLISH).exits(5);
    let asset = tool.github.state().assets.iter().find(|it| it.size == 300_000).unwrap().clone();
    fs_err::write(&asset.file, "evil ".repeat(60_000)).unwrap();
    tool.fails(Tool::PUBLISH, 1, "MISMATCH").at_gate("G10").says("tool.tar.gz");
    fs_err::copy(tool.path("dist/tool.tar.gz"), &asset.file).unwrap();
    tool.ok(Tool::PUBLISH);
    tool.assert_finished();
}

#[test]
fn a_rate_limit_is_waited_for_unless_it_is_far_off() {
    let tool = Tool::new();
    let spent = |seconds: i64| {
        let reset = jiff::Timestamp::now().as_second() + seconds;
        let headers =
            [("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset.to_string())];
        refusal(403, &headers, "API rate limit exceeded")
    };
    tool.github.api.fail("GET immutable-releases", 1, spent(3000));
    // It is no missing permission, so this flag does not excuse it.
    tool.fails(&format!("{} --assume-immutable", Tool::PUBLISH), 5, "SERVICE_UNAVAILABLE")
        .says("rate limit");

    let secondary = refusal(429, &[("retry-after", "1".to_owned())], "a secondary rate limit");
    tool.github.api.fail("GET immutable-releases", 1, spent(0));
    tool.github.api.fail("POST /releases$", 1, secondary);
    tool.run(Tool::PUBLISH).exits(0).says("a wait of 1 s; trying again in 1.0s");
    tool.assert_finished();
}

#[test]
fn a_token_that_cannot_see_drafts_is_refused_before_it_could_misjudge_them() {
    let mut tool = Tool::new();
    tool.github.state().anyone_may_clone = true;
    for token in [GitHub::READER_TOKEN, ""] {
        tool.set("GH_TOKEN", token);
        tool.fails(Tool::PUBLISH, 5, "SERVICE_DENIED").says("no push access to me/tool");
    }
    tool.set("GH_TOKEN", "ghp_expired0token");
    tool.fails(Tool::PUBLISH, 5, "SERVICE_DENIED").says("wrong, or has expired");
    assert!(tool.github.state().releases.is_empty());
}

#[test]
fn a_repository_that_cannot_be_seen_is_not_one_without_the_release() {
    let mut tool = Tool::new();
    tool.fails("fetch v1.0.0 --out fetched", 1, "RELEASE_MISSING");
    tool.fails("fetch v1.0.0 --out fetched --repo missing/tool", 5, "SERVICE_DENIED");
    tool.github.state().repository("me/tool").private = true;
    tool.set("GH_TOKEN", "");
    tool.fails("fetch v1.0.0 --out fetched", 5, "SERVICE_DENIED").says("set GH_TOKEN");
}

#[test]
fn only_the_immutability_setting_sees_the_administration_token() {
    let mut tool = Tool::new();
    for token in [GitHub::WRITER_TOKEN, GitHub::ACTIONS_TOKEN] {
        tool.set("GH_TOKEN", token);
        tool.fails(Tool::PUBLISH, 5, "SERVICE_DENIED")
            .says("LEXOPS_ADMIN_TOKEN")
            .says("--assume-immutable");
    }
    tool.set("LEXOPS_ADMIN_TOKEN", GitHub::OWNER_TOKEN);
    tool.ok(Tool::PUBLISH);
    let log = [tool.github.api.log(), tool.github.uploads.log()].concat();
    let seen: Vec<_> = log.iter().filter(|it| it.bearer() == Some(GitHub::OWNER_TOKEN)).collect();
    assert!(!seen.is_empty() && seen.iter().all(|it| it.matches("GET immutable-releases$")));
}

#[test]
fn immutability_that_is_off_is_refused_in_either_spelling_and_cannot_be_assumed_away() {
    for quirks in [Quirks::default(), Quirks::other_answers()] {
        let mut tool = Tool::with(quirks);
        let assuming = format!("{} --assume-immutable", Tool::PUBLISH);
        tool.github.state().repository("me/tool").mutable = true;
        tool.fails(&assuming, 1, "RELEASES_MUTABLE");
        assert!(tool.github.state().releases.is_empty());

        tool.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
        tool.fails(&assuming, 1, "RELEASES_MUTABLE").at_gate("G11");
        tool.github.state().repository("me/tool").mutable = false;
        tool.ok(&assuming.replace("v1.0.0", "v1.0.1"));
    }
}

#[test]
fn an_apps_token_is_narrowed_to_the_repository_and_renewed_before_it_expires() {
    let mut tool = Tool::new();
    tool.set("GH_TOKEN", "");
    tool.set("LEXOPS_APP_KEY", GitHub::app_key());
    tool.fails(Tool::PUBLISH, 2, "CONFIG_INVALID").says("LEXOPS_APP_ID");
    tool.set("LEXOPS_APP_ID", "7");
    tool.fails(Tool::PUBLISH, 5, "SERVICE_DENIED").says("App is installed");

    tool.set("LEXOPS_APP_ID", GitHub::APP_ID);
    tool.ok(Tool::PUBLISH);
    let tokens = || tool.github.state().installation_tokens.values().cloned().collect::<Vec<_>>();
    assert_eq!(tokens(), [json!(["tool"])]);
    tool.github.state().token_seconds = 300;
    tool.ok(Tool::PUBLISH);
    assert!(tokens().len() > 2);
}

#[test]
fn a_jobs_token_releases_a_tag_whose_workflows_differ_from_the_default_branchs() {
    let mut tool = Tool::new();
    tool.github.state().workflow_commits.insert(tool.head.clone());
    tool.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
    let publish = format!("{} --assume-immutable", Tool::PUBLISH);
    tool.fails(&publish, 5, "SERVICE_DENIED").says("Workflows write").says("push the tag");

    let pushed = (tool.head.clone(), 0);
    tool.github.state().repository("me/tool").tags.insert("v1.0.0".to_owned(), pushed);
    tool.github.uploads.clear_log();
    assert_eq!(tool.ok(&publish)["commit"], tool.head);
    assert_eq!(tool.github.uploads.log().len(), 0);
    tool.assert_finished();
}

#[test]
fn an_index_must_show_its_commit_and_so_names_the_permission_that_it_needs() {
    let Some(mut fleet) = CloudFleet::staged() else { return };
    let corpus = fleet.sh("git -C repos/corpus-alpha.git rev-parse main");
    fleet.cloud.github.state().workflow_commits.insert(corpus);
    fleet.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
    fleet
        .fails(&format!("{PUBLISH} --assume-immutable"), 5, "SERVICE_DENIED")
        .says("Workflows write");
}

#[test]
fn a_release_whose_attestation_could_never_be_read_is_refused_before_anything_is_made() {
    let mut tool = Tool::new();
    tool.github.state().is_enterprise_server = true;
    for line in [Tool::PUBLISH, &format!("{} --dry-run", Tool::PUBLISH)] {
        tool.fails(line, 1, "HOST_UNSUPPORTED").at_gate("G1").says("Enterprise Server");
    }
    tool.run("doctor").exits(1).says("makes no release attestations");

    tool.github.state().is_enterprise_server = false;
    tool.set("GH_TOKEN", GitHub::narrowed(GitHub::OWNER_TOKEN, &json!({ "contents": "write" })));
    tool.fails(Tool::PUBLISH, 5, "SERVICE_DENIED").at_gate("G1").says("attestations: read");
    let mut state = tool.github.state();
    assert!(state.releases.is_empty() && state.repository("me/tool").tags.is_empty());
}

#[test]
fn a_draft_is_found_on_a_later_page_and_a_list_that_is_cut_short_says_so() {
    let tool = Tool::with(Quirks { deepest: 12, ..Quirks::default() });
    let others = |range: std::ops::Range<u32>| {
        for n in range {
            tool.github.direct(
                "POST",
                RELEASES,
                json!({ "tag_name": format!("old-{n}"), "draft": true }),
            );
        }
    };
    others(0..9);
    tool.github.api.fail("PATCH /releases/", 3, Fault::status(500));
    tool.run(Tool::PUBLISH).exits(5);
    others(9..18);
    tool.forget_local_state();
    tool.run(Tool::PUBLISH).exits(0).says("Only the first 1000 results");
    assert_eq!((tool.github.public_tags().len(), tool.github.drafts().len()), (1, 18));
}

#[test]
fn an_annotated_tag_is_followed_to_its_commit_and_attested_by_its_object() {
    let tool = Tool::new();
    let [outer, inner] = ["a", "b"].map(|digit| digit.repeat(40));
    {
        let mut state = tool.github.state();
        let repository = state.repository("me/tool");
        repository.tags.insert("v1.0.0".to_owned(), (outer.clone(), 0));
        repository.tag_objects.insert(outer.clone(), tool.head.clone());
        repository.tags.insert("v1.0.0-rc".to_owned(), (inner, 0));
    }
    assert_eq!(tool.ok(Tool::PUBLISH)["commit"], tool.head);
    assert!(!tool.github.api.requests(&format!("GET attestations/sha1:{outer}")).is_empty());
    tool.ok("fetch v1.0.0 --out fetched");
    tool.run("verify fetched --trust-roots trust-roots.json")
        .exits(0)
        .says("the attested tag object aaaa");
}

#[test]
fn a_tag_with_a_slash_and_a_plus_stays_one_name() {
    let tool = Tool::new();
    tool.ok("publish files dist --tag cli/v1.0.0+linux");
    assert_eq!(tool.github.public_tags(), ["cli/v1.0.0+linux"]);
    tool.ok("fetch cli/v1.0.0+linux --out fetched");
}

#[test]
fn the_tag_of_a_deleted_release_is_spent() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    let id = tool.github.state().releases[0].id;
    assert_eq!(tool.github.direct("DELETE", &format!("{RELEASES}/{id}"), json!(null)).0, 204);
    tool.fails(Tool::PUBLISH, 4, "TAG_SPENT").says("publish under a new tag");

    // Without its claim, only GitHub knows.
    tool.sh(&format!(
        "git -C {} update-ref -d refs/lexops/records/publication-runs/_files/me/tool/v1.0.0.json",
        tool.git_dir().display()
    ));
    tool.fails(Tool::PUBLISH, 4, "TAG_SPENT").says("lexops abandon");
    tool.ok("abandon --tag v1.0.0");
    assert_eq!(tool.github.drafts(), [0; 0]);
}

#[test]
fn an_address_that_would_expose_the_token_is_refused() {
    let tool = Tool::new();
    for url in ["http://github.invalid/api/v3", "https://me:secret@github.invalid"] {
        tool.configure("github.api_url", &json!(url).to_string());
        tool.fails("doctor --offline", 2, "CONFIG_INVALID")
            .says("github.api_url must be an https URL");
    }
}
