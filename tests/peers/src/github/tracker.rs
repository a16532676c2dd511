//! The GraphQL queries that lexops makes, by their names. A test holds each answer against GitHub's schema.

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::{Caller, Issue, Repository, State, auth::NOT_ACCESSIBLE, error, lags};
use crate::server::{self, Response};

pub(super) fn answer(state: &mut State, caller: &Caller, request: &Value) -> Response {
    if !caller.is_known {
        return error(401, "This endpoint requires you to be authenticated.");
    }
    let variables = &request["variables"];
    let [owner, name] = ["owner", "name"].map(|it| variables[it].as_str().unwrap());
    let (full_name, operation) =
        (format!("{owner}/{name}"), request["operationName"].as_str().unwrap());
    let fault = |kind, path: Value, message: &str| json!({ "type": kind, "path": path, "message": message });
    if !caller.sees(state, &full_name) {
        let errors =
            [fault("NOT_FOUND", json!(["repository"]), "Could not resolve to a Repository.")];
        return server::json(200, json!({ "data": { "repository": null }, "errors": errors }));
    }
    let (page_size, git) =
        (state.quirks.page_size, state.git_root.as_ref().map(|it| it.join(format!("{name}.git"))));
    let mut asked = Asked {
        repository: state.repository(&full_name),
        full_name: &full_name,
        variables,
        page_size,
        git,
    };
    let (mut data, mut errors) = (json!({}), Vec::new());
    data["repository"] = match operation {
        "Access" => {
            data["viewer"] = json!({ "login": caller.login });
            let kind = if asked.repository.is_organizations { "Organization" } else { "User" };
            json!({ "owner": { "__typename": kind, "login": owner } })
        }
        "Checks" | "Trunk" if caller.lacks_statuses => {
            errors.push(fault(
                "FORBIDDEN",
                json!(["repository", "list", "nodes", 0]),
                NOT_ACCESSIBLE,
            ));
            json!({ "list": { "nodes": [], "pageInfo": { "hasNextPage": false } } })
        }
        "Trunk" => asked.trunk(caller),
        "Numbered" => {
            let numbers = request["query"].as_str().unwrap().split("(number: ").skip(1);
            let numbers =
                numbers.map(|rest| rest.split(')').next().unwrap().parse::<usize>().unwrap());
            let found =
                Value::from_iter(numbers.map(|number| (format!("n{number}"), asked.ended(number))));
            let absent = found.as_object().unwrap().iter().filter(|(_, item)| item.is_null());
            errors.extend(absent.map(|(alias, _)| {
                fault("NOT_FOUND", json!(["repository", alias]), "Could not resolve to an issue.")
            }));
            found
        }
        more if more.starts_with("More") => json!({ "item": asked.more(more) }),
        list => json!({ "list": asked.list(list) }),
    };
    let answer = if errors.is_empty() {
        json!({ "data": data })
    } else {
        json!({ "data": data, "errors": errors })
    };
    state.queries.push([request.clone(), answer.clone()]);
    server::json(200, answer)
}

struct Asked<'a> {
    repository: &'a mut Repository,
    full_name: &'a str,
    variables: &'a Value,
    page_size: usize,
    git: Option<PathBuf>,
}

fn time(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).unwrap().to_string()
}

/// Here an app's login has no suffix.
fn actor(login: &str) -> Value {
    match login.strip_suffix("[bot]") {
        _ if login == "ghost" => Value::Null,
        Some(app) => json!({ "__typename": "Bot", "login": app }),
        None => json!({ "__typename": "User", "login": login }),
    }
}

fn labels(issue: &Issue) -> Value {
    json!({ "nodes": Vec::from_iter(issue.labels.iter().map(|name| json!({ "name": name }))) })
}

fn kind(issue: &Issue) -> &'static str {
    if issue.pull.is_some() { "PullRequest" } else { "Issue" }
}

impl Asked<'_> {
    fn page<T>(
        &self,
        all: Vec<T>,
        (first, after): (usize, &Value),
        node: impl Fn(T) -> Value,
    ) -> Value {
        let start: usize = after.as_str().map_or(0, |it| it.parse().unwrap());
        let end = all.len().min(start + first.min(self.page_size));
        let info = json!({ "hasNextPage": end < all.len(), "endCursor": (end > start).then(|| end.to_string()) });
        json!({ "pageInfo": info, "nodes": Vec::from_iter(all.into_iter().take(end).skip(start).map(node)) })
    }

    fn list(&mut self, operation: &str) -> Value {
        let since = self.variables["since"]
            .as_str()
            .map_or(0, |it| it.parse::<jiff::Timestamp>().unwrap().as_second());
        let (first, is_asked): (_, &dyn Fn(&Issue) -> bool) = match operation {
            "Issues" => (50, &|it| it.pull.is_none() && it.closed_at.is_none()),
            "Closed" => {
                (100, &|it| it.pull.is_none() && it.closed_at.is_some_and(|at| at >= since))
            }
            _ => (if operation == "Pulls" { 50 } else { 25 }, &|it| {
                it.pull.is_some() && it.closed_at.is_none()
            }),
        };
        let all = Vec::from_iter((1..).zip(&self.repository.issues).filter(|(_, it)| is_asked(it)));
        let page = self.page(all, (first, &self.variables["after"]), |(number, issue)| {
            self.node(operation, number, issue)
        });
        let pulls = self.repository.issues.iter_mut().filter_map(|it| it.pull.as_mut());
        pulls.filter(|_| operation == "Pulls").for_each(|pull| _ = lags(&mut pull.unlinked_for));
        page
    }

    fn node(&self, operation: &str, number: usize, issue: &Issue) -> Value {
        let post = &issue.posts[0];
        let mut node = json!({ "number": number, "title": issue.title, "author": actor(&post.author), "labels": labels(issue) });
        if operation != "Closed" || self.variables["bodies"] == true {
            node["body"] = post.body.clone().into();
        }
        let inner = |name| self.inner(name, issue, &Value::Null);
        let more = match (operation, &issue.pull) {
            ("Closed", _) => json!({ "closedAt": issue.closed_at.map(time) }),
            ("Checks", Some(pull)) => {
                let commits = json!({ "nodes": [{ "commit": self.checked(&self.head(&pull.head, &pull.branch)) }] });
                return json!({ "number": number, "mergeStateStatus": pull.merge_state.unwrap_or("CLEAN"), "commits": commits });
            }
            (_, Some(pull)) => json!({
                "comments": inner("MoreComments"), "timelineItems": inner("MoreLabelChanges"), "closingIssuesReferences": inner("MoreCloses"),
                "headRefName": pull.branch, "headRefOid": self.head(&pull.head, &pull.branch), "isCrossRepository": pull.is_fork, "isDraft": pull.is_draft,
            }),
            (_, None) => json!({
                "comments": inner("MoreComments"), "timelineItems": inner("MoreLabelChanges"), "assignees": { "totalCount": u8::from(issue.is_assigned) },
            }),
        };
        node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        node
    }

    fn inner(&self, list: &str, issue: &Issue, after: &Value) -> Value {
        match list {
            "MoreComments" => self.page(issue.posts[1..].to_vec(), (100, after), |it| json!({ "body": it.body, "author": actor(&it.author) })),
            "MoreLabelChanges" => self.page(issue.events.clone(), (100, after), |(name, is_added, at)| {
                json!({ "__typename": if is_added { "LabeledEvent" } else { "UnlabeledEvent" }, "createdAt": time(at), "label": (!name.is_empty()).then(|| json!({ "name": name })) })
            }),
            _ => {
                let is_linked = issue.pull.as_ref().is_some_and(|pull| pull.unlinked_for == 0);
                let closes = issue.posts[0].body.split("Closes ").skip(1).filter_map(|it| it.split([' ', '.', ',']).next()?.split_once('#'));
                self.page(closes.filter(|_| is_linked).collect(), (100, after), |(place, number)| {
                    let place = if place.is_empty() { self.full_name } else { place };
                    json!({ "number": number.parse::<u32>().unwrap(), "repository": { "nameWithOwner": place } })
                })
            }
        }
    }

    fn more(&self, list: &str) -> Value {
        let issue =
            &self.repository.issues[self.variables["number"].as_u64().unwrap() as usize - 1];
        let page = self.inner(list, issue, &self.variables["after"]);
        if list == "MoreCloses" {
            json!({ "list": page })
        } else {
            json!({ "__typename": kind(issue), "list": page })
        }
    }

    fn ended(&self, number: usize) -> Value {
        let issue = number.checked_sub(1).and_then(|at| self.repository.issues.get(at));
        issue.map(|it| json!({ "__typename": kind(it), "number": number, "closedAt": it.closed_at.map(time), "labels": labels(it) })).into()
    }

    fn head(&self, head: &str, branch: &str) -> String {
        let Some(git) = self.git.as_ref().filter(|it| head.is_empty() && it.exists()) else {
            return format!("{head:0>40}");
        };
        let found = Command::new("git")
            .arg("--git-dir")
            .arg(git)
            .args(["rev-parse", branch])
            .output()
            .unwrap();
        String::from_utf8(found.stdout).unwrap().trim().to_owned()
    }

    fn checked(&self, commit: &str) -> Value {
        let state = |it: &Value| it.as_str().unwrap_or("in_progress").to_uppercase();
        let statuses = self.repository.statuses.get(commit).into_iter().flatten();
        let latest = BTreeMap::from_iter(statuses.map(|it| (it["context"].as_str().unwrap(), it)));
        let counted = |states: Vec<String>| {
            let count = |name: &str| states.iter().filter(|it| *it == name).count();
            let names = std::collections::BTreeSet::from_iter(
                states.iter().map(String::as_str).chain(["FAILURE"]),
            );
            Vec::from_iter(
                names.into_iter().map(|name| json!({ "state": name, "count": count(name) })),
            )
        };
        let runs = Vec::from_iter(
            self.repository
                .check_runs
                .get(commit)
                .into_iter()
                .flatten()
                .map(|it| state(&it["conclusion"])),
        );
        let gate = latest
            .get("lexops/gate")
            .map(|it| json!({ "state": state(&it["state"]), "description": it["description"] }));
        let has_any = !runs.is_empty() || !latest.is_empty();
        let contexts = json!({ "checkRunCountsByState": counted(runs), "statusContextCountsByState": counted(latest.values().map(|it| state(&it["state"])).collect()) });
        json!({ "oid": commit, "status": (!latest.is_empty()).then(|| json!({ "context": gate })), "statusCheckRollup": has_any.then(|| json!({ "contexts": contexts })) })
    }

    fn trunk(&self, caller: &Caller) -> Value {
        let mut target = self.checked(&self.head("", "main"));
        target["__typename"] = "Commit".into();
        let required = Vec::from_iter(
            self.repository.required_checks.iter().map(|it| json!({ "context": it })),
        );
        let rules = json!([{ "parameters": null }, { "parameters": { "__typename": "RequiredStatusChecksParameters", "requiredStatusChecks": required } }]);
        let permission =
            (!caller.is_integration).then_some(if caller.writes { "WRITE" } else { "READ" });
        json!({
            "autoMergeAllowed": self.repository.allows_auto_merge, "viewerPermission": permission,
            "defaultBranchRef": { "name": "main", "target": target, "refUpdateRule": null, "rules": { "nodes": rules } },
        })
    }
}
