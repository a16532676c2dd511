//! The fake GitHub is checked against GitHub's own description of its API, and against real `gh`.

use std::collections::BTreeSet;

use lexops_peers::{GitHub, Logged, github::Quirks};
use serde_json::{Value, json};

use crate::support::{Tool, read_json, shared, text};

const RELEASES: &str = "/repos/me/tool/releases";

/// RFC 7386.
fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(members) = patch else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in members {
        match value {
            Value::Null => drop(target.as_object_mut().unwrap().remove(name)),
            value => merge(&mut target[name], value),
        }
    }
}

/// OpenAPI 3.0's `nullable`, in JSON Schema's terms.
fn allow_null(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(allow_null),
        Value::Object(members) => members.values_mut().for_each(allow_null),
        _ => {}
    }
    if schema["nullable"] == true {
        *schema = json!({ "anyOf": [{ "type": "null" }, schema.take()] });
    }
}

/// The operation that a request belongs to. Literal segments win over parameters.
fn operation<'a>(description: &'a Value, request: &Logged) -> Option<&'a str> {
    let sent = request.path().trim_start_matches("/api/v3").split('/');
    let fits = |path: &&String| {
        path.split('/').count() == sent.clone().count()
            && path.split('/').zip(sent.clone()).all(|(it, sent)| it == sent || it.starts_with('{'))
            && description["paths"][path.as_str()].get(request.method.to_lowercase()).is_some()
    };
    let paths = description["paths"].as_object().unwrap().keys();
    paths.filter(fits).min_by_key(|path| path.matches('{').count()).map(String::as_str)
}

#[test]
fn its_replies_fit_githubs_openapi_description() {
    let Some(data) = shared::data("services/github") else { return };
    let mut description = read_json(data.join("openapi-subset-2022.json"));
    merge(&mut description, &read_json(data.join("openapi-additions.merge-patch.json")));
    allow_null(&mut description);

    let (mut checked, mut undescribed) = (BTreeSet::new(), BTreeSet::new());
    for quirks in [Quirks::default(), Quirks::other_answers()] {
        let mut tool = Tool::with(quirks);
        tool.set("LEXOPS_APP_ID", GitHub::APP_ID);
        tool.set("LEXOPS_APP_KEY", GitHub::app_key());
        tool.github.state().broken_uploads = 1;
        tool.ok(Tool::PUBLISH);
        let asset = tool.github.state().assets[0].id;
        tool.github.state().repository("me/tool").protection =
            Some(GitHub::protection(false, false));
        tool.github
            .state()
            .repository("me/tool")
            .tag_objects
            .insert("a".repeat(40), tool.head.clone());
        let annotated = format!("git/tags/{}", "a".repeat(40));
        for path in [
            "releases/latest",
            "releases/tags/v1.0.0",
            &format!("releases/assets/{asset}"),
            "rules/branches/main",
            "branches/main/protection",
            &annotated,
        ] {
            assert_eq!(
                tool.github.direct("GET", &format!("/repos/me/tool/{path}"), json!(null)).0,
                200
            );
        }

        tool.github.state().repository("me/tool").workflows.insert("a.yml".into(), Vec::new());
        let body = json!({ "ref": "main", "return_run_details": true });
        tool.github.direct("POST", "/repos/me/tool/actions/workflows/a.yml/dispatches", body);

        for request in [tool.github.api.log(), tool.github.uploads.log()].concat() {
            let Some(body) = request.json.as_ref().filter(|_| request.status < 300) else {
                continue;
            };
            let Some(path) = operation(&description, &request) else {
                undescribed.insert(request.path().rsplit('/').next().unwrap().to_owned());
                continue;
            };
            let responses = &description["paths"][path][request.method.to_lowercase()]["responses"];
            let schema =
                &responses[request.status.to_string()]["content"]["application/json"]["schema"];
            assert!(
                schema.is_object(),
                "{} {path} may not answer {}",
                request.method,
                request.status
            );
            let schema = json!({ "allOf": [schema], "components": description["components"] });
            let validator = jsonschema::draft4::new(&schema).unwrap();
            let errors: Vec<_> =
                validator.iter_errors(body).map(|error| error.to_string()).collect();
            assert!(errors.is_empty(), "{} {path}: {errors:#?}", request.method);
            assert!(!validator.is_valid(&json!("something else")));
            checked.insert(format!("{} {path}", request.method));
        }
    }
    assert_eq!(checked.len(), 19, "{checked:#?}");
    assert_eq!(Vec::from_iter(undescribed), ["generate-notes", "meta", "tool"]);
}

#[test]
fn real_gh_lists_views_downloads_and_verifies_what_lexops_published() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    let gh = |line: &str| {
        let output = tool.github.gh(&tool.path(""), &format!("release {line} -R me/tool"))?;
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        Some(String::from_utf8(output.stdout).unwrap())
    };
    let Some(listed) = gh("list") else { return };
    assert!(listed.starts_with("v1.0.0\tLatest\tv1.0.0"), "{listed}");
    let viewed: Value =
        serde_json::from_str(&gh("view v1.0.0 --json isImmutable,assets").unwrap()).unwrap();
    assert_eq!(
        (&viewed["isImmutable"], viewed["assets"].as_array().unwrap().len()),
        (&json!(true), 6)
    );
    gh("download v1.0.0 --dir fetched");
    tool.ok("verify fetched --trust-roots trust-roots.json");
    let root = lexops_peers::attestation_root();
    gh(&format!(
        "verify-asset v1.0.0 fetched/tool.tar.gz --custom-trusted-root {}",
        root.display()
    ));
}

#[test]
fn it_is_as_awkward_as_github() {
    let github = GitHub::start(Quirks::default());
    let get = |path: &str| github.direct("GET", &format!("{RELEASES}{path}"), json!(null));
    let count = |path: &str| get(path).1.as_array().unwrap().len();
    let draft = || github.direct("POST", RELEASES, json!({ "tag_name": "v1", "draft": true })).1;
    let patch = |release: &Value, body| github.direct("PATCH", text(&release["url"]), body);
    let upload = |release: &Value, name: &str| {
        let url = text(&release["upload_url"]).replace("{?name,label}", &format!("?name={name}"));
        github.direct("POST", &url, json!("bytes"))
    };

    let drafts = [(); 5].map(|()| draft());
    assert_eq!(get("/tags/v1").0, 404, "drafts are hidden from get-by-tag");
    assert_eq!(
        [count(""), count(""), count("?page=2")],
        [0, 4, 1],
        "it lags, then pages duplicates"
    );
    assert!(
        text(&patch(&drafts[4], json!({ "name": "x" })).1["tag_name"]).starts_with("untagged-")
    );

    github.state().broken_uploads = 1;
    assert_eq!([upload(&drafts[0], "a").0, upload(&drafts[0], "a").0], [502, 422]);
    let starter = get(&format!("/{}/assets", drafts[0]["id"])).1[0].clone();
    assert_eq!(starter["state"], "starter");
    assert_eq!(upload(&drafts[0], "my%20(file).zip").1["name"], "my.file.zip");

    let publish = json!({ "tag_name": "v1", "draft": false });
    assert_eq!([&drafts[0], &drafts[1]].map(|it| patch(it, publish.clone()).0), [200, 422]);
    assert_eq!(upload(&drafts[0], "late").0, 422);
    assert_eq!(github.direct("DELETE", text(&starter["url"]), json!(null)).0, 422);
    assert_eq!(patch(&drafts[0], json!({ "draft": true })).0, 422);
    assert_eq!(github.direct("DELETE", text(&drafts[0]["url"]), json!(null)).0, 204);
    assert!(patch(&drafts[1], publish).1.to_string().contains("was used by an immutable release"));
}
