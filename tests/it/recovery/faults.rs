//! Finds every request that a command makes, and spoils each in turn in three ways.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::Duration,
};

use lexops_peers::{Fault, Logged, github::Quirks};
use regex::Regex;

use crate::support::{CloudFleet, Ran, shared};

/// In the order of [`crate::support::Cloud::servers`].
const SERVERS: [&str; 8] =
    ["api", "uploads", "downloads", "storage", "vault", "entra", "arm", "site"];
const WORKERS: usize = 2;

/// One command, the state from which it starts, and the state in which it must end.
pub struct Sweep {
    /// As in the table of `docs/guarantees.md`.
    pub name: &'static str,
    /// Gives the command line.
    pub prepare: fn(&CloudFleet) -> String,
    pub check: fn(&CloudFleet),
}

/// Concurrent requests arrive in any order, so one is known by what it asks for, and by how many
/// like it came before.
#[derive(Clone, Debug)]
struct Request {
    server: usize,
    shape: String,
    nth: usize,
}

#[derive(Clone, Copy, Debug)]
enum Spoil {
    /// It is not carried out, and neither is any repeat of it.
    Fail,
    LoseReply,
    /// It is carried out, and the run is killed before it hears so.
    Kill,
}

impl Sweep {
    pub fn run(&self) {
        let Some(fleet) = CloudFleet::quick() else { return };
        let requests = self.record(fleet);
        let spoils = [Spoil::Fail, Spoil::LoseReply, Spoil::Kill];
        let points = Vec::from_iter(requests.iter().flat_map(|it| spoils.map(|spoil| (it, spoil))));

        // Ten and three have no common factor, so the sample has every kind of point.
        let (next, stride) = (AtomicUsize::new(0), if shared::is_ci() { 1 } else { 10 });
        let work = || {
            let mut fleet = CloudFleet::quick().unwrap();
            while let Some(&(request, spoil)) =
                points.get(next.fetch_add(stride, Ordering::Relaxed))
            {
                let _point = Named(format!("{spoil:?} at {} {request:?}", SERVERS[request.server]));
                fleet = self.try_point(fleet, request, spoil);
            }
        };
        std::thread::scope(|scope| (0..WORKERS).for_each(|_| drop(scope.spawn(work))));

        let row = format!("| {} | {} | {} |", self.name, requests.len(), points.len());
        let page = include_str!("../../../docs/guarantees.md");
        assert!(page.contains(&row), "no point failed, but docs/guarantees.md lacks:\n{row}");
    }

    fn start(&self, fleet: CloudFleet) -> (CloudFleet, String) {
        // With short pages, the number of requests would depend on which upload ends first.
        let mut fleet = fleet.afresh(Quirks { page_size: 100, ..Quirks::default() });
        // So would renewals, on the machine's load.
        fleet.set("LEXOPS_CLAIM_SECONDS", 3600);
        let line = (self.prepare)(&fleet);
        fleet.forget_all();
        fleet.cloud.clear_logs();
        (fleet, line)
    }

    fn record(&self, fleet: CloudFleet) -> Vec<Request> {
        let (fleet, line) = self.start(fleet);
        fleet.ok(&line);
        let mut requests = Vec::new();
        for (server, log) in fleet.cloud.servers().map(|it| it.log()).into_iter().enumerate() {
            let mut seen = BTreeMap::new();
            for shape in log.iter().map(shape) {
                let nth = *seen.entry(shape.clone()).and_modify(|n| *n += 1).or_insert(1);
                requests.push(Request { server, shape, nth });
            }
        }
        (self.check)(&fleet);
        requests
    }

    fn try_point(&self, fleet: CloudFleet, request: &Request, spoil: Spoil) -> CloudFleet {
        let (fleet, line) = self.start(fleet);
        let ran = run_spoiled(&fleet, &line, request, spoil);
        match (spoil, ran.exit) {
            // Giving the claim up is the one request that may fail with no harm.
            (Spoil::Fail, Some(0 | 5)) | (Spoil::LoseReply, Some(0)) | (Spoil::Kill, None) => {}
            (_, exit) => panic!("the spoiled run ended with {exit:?}:\n{}", ran.stderr),
        }
        if ran.exit == Some(0) {
            (self.check)(&fleet);
        }

        fleet.cloud.heal();
        fleet.forget_all();
        fleet.expire_claims();
        fleet.ok(&line);
        (self.check)(&fleet);
        fleet
    }
}

fn run_spoiled(fleet: &CloudFleet, line: &str, request: &Request, spoil: Spoil) -> Ran {
    let (done, carried_out) = mpsc::channel();
    let (wanted, seen) = (request.clone(), Arc::new(Mutex::new(0)));
    let counter = seen.clone();
    fleet.cloud.servers()[request.server].intercept(move |request| {
        let seen = &mut *counter.lock().unwrap();
        (shape(request) == wanted.shape).then(|| *seen += 1)?;
        match spoil {
            Spoil::Fail => (*seen >= wanted.nth).then(|| Fault::status(503)),
            Spoil::LoseReply => (*seen == wanted.nth).then_some(Fault::LoseReply),
            Spoil::Kill => (*seen == wanted.nth).then(|| Fault::Withhold(done.clone())),
        }
    });
    let mut child = fleet.spawn(line);
    if let Spoil::Kill = spoil {
        let _ = carried_out.recv_timeout(Duration::from_secs(120));
        child.kill().unwrap();
    }
    let ran = fleet.finish(child);
    assert!(*seen.lock().unwrap() >= request.nth, "the request was never made:\n{}", ran.stderr);
    ran
}

/// The request without the ids that differ from run to run.
fn shape(request: &Logged) -> String {
    static IDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(blockid|marker|t)=[^&]*|--r[0-9a-f-]{16}|[0-9a-f]{10,}").unwrap()
    });
    format!("{} {}", request.method, IDS.replace_all(&request.target, "$1*"))
}

/// Says which point it was that failed.
struct Named(String);

impl Drop for Named {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The point that failed: {}", self.0);
        }
    }
}
