//! The container app: its revisions, its traffic table and its writes.

use serde_json::{Value, json};

use super::{Arm, ArmState, error};
use crate::server::{self, Logged, Response};

const PAGE: usize = 2;

#[derive(Clone)]
pub struct Revision {
    pub name: String,
    pub template: Value,
    /// Whether it is active, or about to be.
    pub is_wanted: bool,
    /// Instead of `RunningAtMaxScale`, once it has started.
    pub running_state: &'static str,
    /// How many reads still show it as it was.
    lag: u32,
    /// How many times it has been looked at since it became active.
    age: u32,
    number: u32,
}

impl Revision {
    fn describe(&mut self, weight: u64) -> Value {
        let is_active = self.is_wanted != (self.lag > 0);
        self.lag = self.lag.saturating_sub(1);
        self.age += u32::from(is_active);
        let mut properties = json!({
            "active": is_active,
            "createdTime": format!("2026-08-01T00:00:{:02}+00:00", self.number),
            "fqdn": format!("{}.{}", self.name, Arm::DOMAIN),
            "provisioningState": "Provisioned",
            "runningState": match self.age {
                _ if !is_active => "Stopped",
                0..=2 => "Activating",
                _ => self.running_state,
            },
            "template": self.template,
        });
        if weight > 0 || (is_active && self.age > 3) {
            properties["trafficWeight"] = weight.into();
        }
        let id =
            Arm::id(&format!("Microsoft.App/containerapps/{}/revisions/{}", Arm::APP, self.name));
        json!({ "id": id, "name": self.name, "properties": properties })
    }

    /// What the application says of itself.
    pub(super) fn answers(&mut self) -> Option<Value> {
        self.age += 1;
        let container = &self.template["containers"][0];
        let variable = |name: &str| {
            container["env"]
                .as_array()?
                .iter()
                .find(|it| it["name"] == name)
                .map(|it| it["value"].clone())
        };
        (self.is_wanted && self.age > 5).then(|| {
            json!({
                "code_commit": variable("CODE_COMMIT"),
                "artifact_manifest_set": variable("MANIFEST_SET"),
                // A container cannot see its own image, so Lex reports what it was told.
                "image": variable("DEPLOY_IMAGE"),
            })
        })
    }
}

impl ArmState {
    /// One that has long been as it is.
    pub fn add(&mut self, name: &str, template: Value, is_wanted: bool) -> &mut Revision {
        self.made += 1;
        let (name, number, running_state) = (name.to_owned(), self.made, "RunningAtMaxScale");
        self.revisions.push(Revision {
            name,
            template,
            is_wanted,
            running_state,
            lag: 0,
            age: 9,
            number,
        });
        self.revisions.last_mut().unwrap()
    }

    pub fn revision(&mut self, name: &str) -> &mut Revision {
        self.revisions.iter_mut().find(|it| it.name == name).unwrap()
    }

    pub(super) fn weight(&self, name: &str) -> u64 {
        let is_latest = self.revisions.last().is_some_and(|it| it.name == name);
        let routes = self.traffic.as_array().unwrap().iter();
        let own = routes
            .filter(|it| it["revisionName"] == name || (is_latest && it["latestRevision"] == true));
        own.map(|route| route["weight"].as_u64().unwrap()).sum()
    }

    pub(super) fn app(
        &mut self,
        method: &str,
        path: &[&str],
        request: &Logged,
        body: Value,
    ) -> Response {
        let at = path.get(1).and_then(|name| self.revisions.iter().position(|it| it.name == *name));
        match (method, path, at) {
            ("GET", [], _) => self.describe(),
            ("GET", ["revisions"], _) => self.list(request),
            ("GET", ["revisions", _], Some(at)) => {
                let described = self.revision_json(at).to_string();
                let cpu =
                    if self.reads.is_multiple_of(2) { r#""cpu":1.000"# } else { r#""cpu":1"# };
                server::bytes(200, described.replace(r#""cpu":1.0"#, cpu))
            }
            ("PATCH", [], _) | ("POST", _, Some(_)) if self.pending.is_some() => error(
                409,
                "ContainerAppOperationInProgress",
                "Cannot modify the app while an operation is active.",
            ),
            ("PATCH", [], _) => {
                self.pending = Some((body["properties"].clone(), 2));
                let link = Arm::id(&format!("Microsoft.App/operations/{}", self.operations.len()));
                let link =
                    format!("{}{link}?api-version=2025-07-01&t={}", self.url, "x".repeat(3000));
                server::with(server::bytes(202, ""), "azure-asyncoperation", link)
            }
            ("POST", ["revisions", _, verb], Some(at)) => self.set_active(at, *verb == "activate"),
            _ => error(404, "RevisionNotFound", "The revision was not found."),
        }
    }

    fn describe(&self) -> Response {
        let properties = json!({
            "provisioningState": if self.pending.is_some() { "InProgress" } else { "Succeeded" },
            "latestRevisionName": self.revisions.last().map(|it| &it.name),
            "configuration": {
                "activeRevisionsMode": self.mode,
                "maxInactiveRevisions": self.inactive_limit,
                "ingress": { "fqdn": format!("{}.{}", Arm::APP, Arm::DOMAIN), "traffic": self.traffic },
            },
        });
        let id = Arm::id(&format!("Microsoft.App/containerapps/{}", Arm::APP));
        server::json(200, json!({ "id": id, "name": Arm::APP, "properties": properties }))
    }

    fn revision_json(&mut self, at: usize) -> Value {
        let weight = self.weight(&self.revisions[at].name);
        self.revisions[at].describe(weight)
    }

    /// Newest first.
    fn list(&mut self, request: &Logged) -> Response {
        let skip = request.query().get("skip").map_or(0, |it| it.parse().unwrap());
        let page = (0..self.revisions.len()).rev().skip(skip).take(PAGE);
        let mut body = json!({ "value": Vec::from_iter(page.map(|at| self.revision_json(at))) });
        if skip + PAGE < self.revisions.len() {
            body["nextLink"] =
                format!("{}{}?api-version=1&skip={}", self.url, request.path(), skip + PAGE).into();
        }
        server::json(200, body)
    }

    // It stops a revision that has traffic as readily as any other.
    fn set_active(&mut self, at: usize, active: bool) -> Response {
        let revision = &mut self.revisions[at];
        if revision.is_wanted == active {
            return error(
                409,
                "RevisionAlreadyInRequestedState",
                "The revision is already in that state.",
            );
        }
        let has_shown = revision.lag == 0;
        revision.lag = if active { self.activation_lag } else { has_shown.into() };
        (revision.is_wanted, revision.age) = (active, 0);
        self.purge();
        server::json(200, json!("Succeeded"))
    }

    fn purge(&mut self) {
        while self.revisions.iter().filter(|it| !it.is_wanted).count() > self.inactive_limit {
            self.revisions.remove(self.revisions.iter().position(|it| !it.is_wanted).unwrap());
        }
    }

    pub(super) fn operation(&self, number: usize) -> Response {
        let status = match self.operations.get(number) {
            _ if self.hides_operations => {
                return error(403, "AuthorizationFailed", "No role on the group.");
            }
            None => json!({ "status": "InProgress" }),
            Some(Ok(())) => json!({ "status": "Succeeded" }),
            Some(Err(message)) => {
                json!({ "status": "Failed", "error": { "code": "ContainerAppOperationError", "message": message } })
            }
        };
        server::json(200, status)
    }

    pub(super) fn tick(&mut self) {
        self.reads += 1;
        match self.pending.take() {
            Some((properties, 1)) => {
                let ended = self.apply(&properties);
                self.operations.push(ended);
            }
            pending => self.pending = pending.map(|(properties, reads)| (properties, reads - 1)),
        }
    }

    fn apply(&mut self, properties: &Value) -> Result<(), String> {
        if let Some(suffix) = properties["template"]["revisionSuffix"].as_str() {
            let name = format!("{}--{suffix}", Arm::APP);
            if self.revisions.iter().any(|it| it.name == name) {
                return Err(format!("A revision with the suffix {suffix} already exists."));
            }
            let state = if self.breaks_revisions { "Failed" } else { "Running" };
            let revision = self.add(&name, properties["template"].clone(), true);
            (revision.age, revision.running_state) = (0, state);
        }
        if let Some(routes) = properties["configuration"]["ingress"]["traffic"].as_array() {
            for route in routes {
                let named = self.revisions.iter().find(|it| route["revisionName"] == it.name);
                if !named.is_some_and(|it| it.is_wanted || route["weight"] == 0) {
                    return Err(format!("{} is not an active revision.", route["revisionName"]));
                }
            }
            if routes.iter().map(|route| route["weight"].as_u64().unwrap()).sum::<u64>() != 100 {
                return Err("The weights must add up to 100.".to_owned());
            }
            self.traffic = routes.clone().into();
            let whole = routes.iter().find(|route| route["weight"] == 100);
            self.served
                .extend(whole.map(|route| route["revisionName"].as_str().unwrap().to_owned()));
        }
        if let Some(limit) = properties["configuration"]["maxInactiveRevisions"].as_u64() {
            self.inactive_limit = limit as usize;
            self.purge();
        }
        Ok(())
    }
}
