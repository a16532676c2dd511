//! Finds every request that a command makes, and spoils each in turn in several ways.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use lexops_peers::{Fault, S3, github::Quirks};

use super::points::{self, Point, Servers, Spoil};
use crate::support::{BucketProject, CloudFleet, Ran, Sandbox};

/// One command, the state from which it starts, and the state in which it must end.
pub struct Sweep<P = CloudFleet> {
    /// As in the table of `docs/guarantees.md`.
    pub name: &'static str,
    /// Gives the command line. It runs once, and what it leaves is restored for each point.
    pub prepare: fn(&P) -> String,
    pub check: fn(&P),
}

/// A project and the servers that it talks to.
pub trait Swept: Sized {
    type Saved;

    fn start() -> Option<Self>;
    fn sandbox(&self) -> &Sandbox;
    fn servers(&self) -> Servers<'_>;
    fn save(&self) -> Self::Saved;
    fn restore(&mut self, saved: &Self::Saved);
    /// Leaves it as a new machine would find it, once any claim has lapsed.
    fn start_anew(&self);
}

impl Swept for CloudFleet {
    type Saved = crate::support::Saved;

    fn start() -> Option<Self> {
        // With short pages, the number of requests would depend on which upload ends first.
        let mut fleet = Self::with_quirks(Quirks { page_size: 100, ..Quirks::default() })?;
        // So would renewals, on the machine's load.
        fleet.set("LEXOPS_CLAIM_SECONDS", 3600);
        fleet.forget_all();
        Some(fleet)
    }

    fn sandbox(&self) -> &Sandbox {
        self
    }

    fn servers(&self) -> Servers<'_> {
        let names = ["api", "uploads", "downloads", "storage", "vault", "entra", "arm", "site"];
        names.into_iter().zip(self.cloud.servers()).collect()
    }

    fn save(&self) -> Self::Saved {
        self.forget_all();
        Self::save(self)
    }

    fn restore(&mut self, saved: &Self::Saved) {
        Self::restore(self, saved);
    }

    fn start_anew(&self) {
        self.cloud.heal();
        self.forget_all();
        self.expire_claims();
    }
}

impl Swept for BucketProject {
    type Saved = S3;

    fn start() -> Option<Self> {
        let mut project = Self::on(S3::minio_alone()?);
        project.set("LEXOPS_CLAIM_SECONDS", 3600);
        Some(project)
    }

    fn sandbox(&self) -> &Sandbox {
        self
    }

    fn servers(&self) -> Servers<'_> {
        vec![("s3", &self.s3.server)]
    }

    fn save(&self) -> S3 {
        self.forget_local_state();
        self.s3.copy()
    }

    fn restore(&mut self, saved: &S3) {
        self.forget_local_state();
        self.move_to(saved.copy());
    }

    fn start_anew(&self) {
        self.s3.server.heal();
        self.forget_local_state();
        self.expire_claims();
    }
}

impl<P: Swept> Sweep<P> {
    pub fn run(&self) {
        let Some(mut project) = P::start() else { return };
        let line = (self.prepare)(&project);
        let prepared = project.save();

        // The clean run starts from the state itself. So a restored one that differed would show,
        // as a request that is never made.
        project.servers().iter().for_each(|(_, server)| server.clear_log());
        project.sandbox().ok(&line);
        let points = Point::all(&project.servers());
        (self.check)(&project);

        for point in points::wanted(&points) {
            let _named = Named(point);
            project.restore(&prepared);
            self.try_point(&project, &line, point);
        }

        let requests = points.iter().filter(|point| point.spoil == Spoil::Kill).count();
        let row = format!("| {} | {requests} | {} |", self.name, points.len());
        let page = include_str!("../../../docs/guarantees.md");
        assert!(page.contains(&row), "no point failed, but docs/guarantees.md lacks:\n{row}");
    }

    fn try_point(&self, project: &P, line: &str, point: &Point) {
        let ran = run_spoiled(project, line, point);
        match (point.spoil, ran.exit) {
            // Giving the claim up is the one request that may fail with no harm.
            (Spoil::Fail, Some(0 | 5)) | (Spoil::Kill, None) => {}
            (Spoil::LoseReply | Spoil::Conflict | Spoil::ErrorIn200, Some(0)) => {}
            (_, exit) => panic!("the spoiled run ended with {exit:?}:\n{}", ran.stderr),
        }
        if ran.exit == Some(0) {
            (self.check)(project);
        }

        project.start_anew();
        project.sandbox().ok(line);
        (self.check)(project);
    }
}

fn run_spoiled(project: &impl Swept, line: &str, point: &Point) -> Ran {
    let (done, carried_out) = mpsc::channel();
    let (wanted, seen) = (point.clone(), Arc::new(Mutex::new(0)));
    let counter = seen.clone();
    project.servers()[point.server.0].1.intercept(move |request| {
        let seen = &mut *counter.lock().unwrap();
        wanted.is_like(request).then(|| *seen += 1)?;
        match wanted.spoil {
            Spoil::Fail => (*seen >= wanted.nth).then(|| Fault::status(503)),
            Spoil::LoseReply => (*seen == wanted.nth).then_some(Fault::LoseReply),
            Spoil::Kill => (*seen == wanted.nth).then(|| Fault::Withhold(done.clone())),
            Spoil::Conflict => {
                (*seen == wanted.nth).then(|| S3::error(409, "ConditionalRequestConflict"))
            }
            Spoil::ErrorIn200 => (*seen == wanted.nth).then(|| S3::error(200, "InternalError")),
        }
    });
    let mut child = project.sandbox().spawn(line);
    if let Spoil::Kill = point.spoil {
        let _ = carried_out.recv_timeout(Duration::from_secs(120));
        child.kill().unwrap();
    }
    let ran = project.sandbox().finish(child);
    assert!(*seen.lock().unwrap() >= point.nth, "the request was never made:\n{}", ran.stderr);
    ran
}

/// Says which point it was that failed.
struct Named<'a>(&'a Point);

impl Drop for Named<'_> {
    fn drop(&mut self) {
        let thread = std::thread::current();
        if let Some(test) = thread.name().and_then(|name| name.rsplit("::").next())
            && std::thread::panicking()
        {
            eprintln!("Replay it with: scripts/sweep '{}' {test}", self.0);
        }
    }
}
