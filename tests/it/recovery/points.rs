//! The points of a sweep, their names, and which of them a run takes.

use std::{collections::BTreeMap, fmt, sync::LazyLock};

use lexops_peers::{Logged, Server};
use regex::Regex;

/// The servers of a sweep, each with its name.
pub type Servers<'a> = Vec<(&'static str, &'a Server)>;

/// What a run takes without `$LEXOPS_POINTS`.
const SAMPLE: &str = "1/40";

/// One request, spoiled in one way. Concurrent requests arrive in any order, so one is known by
/// what it asks for, and by how many like it came before.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub server: (usize, &'static str),
    shape: String,
    pub nth: usize,
    pub spoil: Spoil,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spoil {
    /// It is not carried out, and neither is any repeat of it.
    Fail,
    LoseReply,
    /// It is carried out, and the run is killed before it hears so.
    Kill,
    /// S3 answers a conditional write with 409, as AWS does when two meet.
    Conflict,
    /// S3 answers a copy, or the end of an upload, with 200 and an error.
    ErrorIn200,
}

impl Spoil {
    pub const ALL: [Self; 3] = [Self::Fail, Self::LoseReply, Self::Kill];

    fn of(server: &str, request: &Logged) -> impl Iterator<Item = Self> {
        let has = |name| server == "s3" && request.header(name).is_some();
        let is_conditional = request.method != "GET" && (has("if-match") || has("if-none-match"));
        let is_slow = has("x-amz-copy-source") || (is_conditional && request.method == "POST");
        let of_s3 = [is_conditional.then_some(Self::Conflict), is_slow.then_some(Self::ErrorIn200)];
        Self::ALL.into_iter().chain(of_s3.into_iter().flatten())
    }
}

impl Point {
    /// The points of every request in the servers' logs, in the same order on every machine.
    pub fn all(servers: &Servers) -> Vec<Self> {
        let mut points = Vec::new();
        for (at, &(name, server)) in servers.iter().enumerate() {
            let mut seen = BTreeMap::new();
            for request in server.log() {
                let shape = shape(&request);
                let nth = *seen.entry(shape.clone()).and_modify(|n| *n += 1).or_insert(1);
                let point = |spoil| Self { server: (at, name), shape: shape.clone(), nth, spoil };
                points.extend(Spoil::of(name, &request).map(point));
            }
        }
        points.sort();
        points
    }

    pub fn is_like(&self, request: &Logged) -> bool {
        shape(request) == self.shape
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} #{} {}", self.spoil, self.server.1, self.nth, self.shape)
    }
}

/// The points that `$LEXOPS_POINTS` asks for.
pub fn wanted(points: &[Point]) -> Vec<&Point> {
    let wish = std::env::var("LEXOPS_POINTS").unwrap_or_else(|_| SAMPLE.to_owned());
    choose(points, &wish).unwrap_or_else(|| {
        let names = Vec::from_iter(points.iter().map(Point::to_string)).join("\n");
        panic!("`{wish}` is no share such as 2/5, nor part of any of these names:\n{names}")
    })
}

/// `wish` is a share, such as `2/5` for the second of every five, or a part of a point's name.
fn choose<'a>(points: &'a [Point], wish: &str) -> Option<Vec<&'a Point>> {
    let share = wish.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse().ok()));
    let Some::<(usize, usize)>((part, parts)) = share else {
        let named = Vec::from_iter(points.iter().filter(|it| it.to_string().contains(wish)));
        return (!named.is_empty()).then_some(named);
    };
    // Neighbours differ in their spoil. With this shift a share has every spoil, even of thirds.
    let shift = |index: usize| if parts.is_multiple_of(3) { index / parts } else { 0 };
    let is_taken = |index: &usize| (index + shift(*index)) % parts + 1 == part;
    let taken = (0..points.len()).filter(is_taken).map(|index| &points[index]);
    (1..=parts).contains(&part).then(|| taken.collect())
}

/// The request without the ids that differ from run to run.
fn shape(request: &Logged) -> String {
    static IDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(blockid|marker|t|uploadId|versionId)=[^&]*|--r[0-9a-f-]{16}|[0-9a-f]{10,}")
            .unwrap()
    });
    format!("{} {}", request.method, IDS.replace_all(&request.target, "$1*"))
}

#[test]
fn the_shares_take_each_point_once_and_a_name_takes_its_point() {
    let point = |nth, spoil| Point { server: (0, "api"), shape: "GET /a/1".to_owned(), nth, spoil };
    let points = Vec::from_iter((1..=20).flat_map(|nth| Spoil::ALL.map(|it| point(nth, it))));
    for parts in 1..=12 {
        let share = |part| choose(&points, &format!("{part}/{parts}")).unwrap();
        let shares = Vec::from_iter((1..=parts).map(share));
        for spoil in Spoil::ALL {
            assert!(shares.iter().all(|share| share.iter().any(|it| it.spoil == spoil)), "{parts}");
        }
        let mut taken = shares.concat();
        taken.sort();
        assert!(taken.into_iter().eq(&points));
    }
    assert!(choose(&points, "Kill api #1 GET /a/1") == Some(vec![&points[2]]));
    assert!(["0/3", "4/3", "1/0", "PUT"].iter().all(|wish| choose(&points, wish).is_none()));
}
