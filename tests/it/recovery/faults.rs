//! Finds every request that a command makes, and spoils each in turn in three ways.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use lexops_peers::{Fault, github::Quirks};

use super::points::{self, Point, Spoil};
use crate::support::{CloudFleet, Ran};

/// One command, the state from which it starts, and the state in which it must end.
pub struct Sweep {
    /// As in the table of `docs/guarantees.md`.
    pub name: &'static str,
    /// Gives the command line. It runs once, and what it leaves is restored for each point.
    pub prepare: fn(&CloudFleet) -> String,
    pub check: fn(&CloudFleet),
}

impl Sweep {
    pub fn run(&self) {
        // With short pages, the number of requests would depend on which upload ends first.
        let quirks = Quirks { page_size: 100, ..Quirks::default() };
        let Some(mut fleet) = CloudFleet::with_quirks(quirks) else { return };
        // So would renewals, on the machine's load.
        fleet.set("LEXOPS_CLAIM_SECONDS", 3600);
        fleet.forget_all();
        let line = (self.prepare)(&fleet);
        fleet.forget_all();
        let prepared = fleet.save();

        // The clean run starts from the state itself. So a restored one that differed would show,
        // as a request that is never made.
        fleet.cloud.clear_logs();
        fleet.ok(&line);
        let points = Point::all(&fleet.cloud);
        (self.check)(&fleet);

        for point in points::wanted(&points) {
            let _named = Named(point);
            fleet.restore(&prepared);
            self.try_point(&fleet, &line, point);
        }

        let requests = points.len() / Spoil::ALL.len();
        let row = format!("| {} | {requests} | {} |", self.name, points.len());
        let page = include_str!("../../../docs/guarantees.md");
        assert!(page.contains(&row), "no point failed, but docs/guarantees.md lacks:\n{row}");
    }

    fn try_point(&self, fleet: &CloudFleet, line: &str, point: &Point) {
        let ran = run_spoiled(fleet, line, point);
        match (point.spoil, ran.exit) {
            // Giving the claim up is the one request that may fail with no harm.
            (Spoil::Fail, Some(0 | 5)) | (Spoil::LoseReply, Some(0)) | (Spoil::Kill, None) => {}
            (_, exit) => panic!("the spoiled run ended with {exit:?}:\n{}", ran.stderr),
        }
        if ran.exit == Some(0) {
            (self.check)(fleet);
        }

        fleet.cloud.heal();
        fleet.forget_all();
        fleet.expire_claims();
        fleet.ok(line);
        (self.check)(fleet);
    }
}

fn run_spoiled(fleet: &CloudFleet, line: &str, point: &Point) -> Ran {
    let (done, carried_out) = mpsc::channel();
    let (wanted, seen) = (point.clone(), Arc::new(Mutex::new(0)));
    let counter = seen.clone();
    fleet.cloud.servers()[point.server].intercept(move |request| {
        let seen = &mut *counter.lock().unwrap();
        wanted.is_like(request).then(|| *seen += 1)?;
        match wanted.spoil {
            Spoil::Fail => (*seen >= wanted.nth).then(|| Fault::status(503)),
            Spoil::LoseReply => (*seen == wanted.nth).then_some(Fault::LoseReply),
            Spoil::Kill => (*seen == wanted.nth).then(|| Fault::Withhold(done.clone())),
        }
    });
    let mut child = fleet.spawn(line);
    if let Spoil::Kill = point.spoil {
        let _ = carried_out.recv_timeout(Duration::from_secs(120));
        child.kill().unwrap();
    }
    let ran = fleet.finish(child);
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
