//! `board`.

mod browser;
mod files;
mod fleet;
mod guide;
mod live;
mod next;
mod server;

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Child,
};

use regex::Regex;

use crate::support::{Sandbox, lexops};

/// A script in which `lexops` is the program under test.
fn on_path(script: &str) -> String {
    format!("PATH={}:$PATH\n{script}", std::path::Path::new(&lexops()).parent().unwrap().display())
}

/// Runs a command as a person would paste it into a shell.
#[track_caller]
fn follow(project: &Sandbox, command: &str) {
    project.sh(&on_path(command));
}

#[track_caller]
fn assert_no_fleet_words(text: &str) {
    let words =
        Regex::new(r"(?i)ticket|fleet|night|publisher|\blanes?\b|\bG\d+\b|\bLex\b").unwrap();
    assert_eq!(words.find(text).map(|it| it.as_str()), None, "{text}");
}

/// The page as it arrives, for what needs no browser.
struct Page {
    html: String,
    /// Of its main part, with single spaces.
    text: String,
}

fn text_of(html: &str) -> String {
    let inline = Regex::new(r"</?(b|code|var|q|time)\b[^>]*>").unwrap().replace_all(html, "");
    let text = Regex::new("<[^>]*>").unwrap().replace_all(&inline, " ");
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    text.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

impl Page {
    #[track_caller]
    fn of(project: &Sandbox) -> Self {
        project.ok("board export --out ../board.html");
        Self::parse(project.text("../board.html"))
    }

    fn parse(html: String) -> Self {
        let page = Self { html, text: String::new() };
        Self { text: text_of(page.find("<main>(.*)</main>").unwrap_or_default()), ..page }
    }

    fn find(&self, pattern: &str) -> Option<&str> {
        Some(Regex::new(&format!("(?s){pattern}")).unwrap().captures(&self.html)?.get(1)?.as_str())
    }

    fn headline(&self) -> String {
        text_of(self.find("<h1>(.*?)</h1>").unwrap())
    }

    fn tone(&self) -> String {
        self.find(r#"class="summary (\w+)""#).unwrap().to_owned()
    }

    /// In seconds since 1970.
    fn as_of(&self) -> Option<i64> {
        Some(
            self.find(r#"As of <time datetime="(.*?)""#)?
                .parse::<jiff::Timestamp>()
                .ok()?
                .as_second(),
        )
    }

    /// The commands under Next.
    fn next(&self) -> Vec<String> {
        let list = self.find("<h2>Next(.*?)</section>").unwrap_or_default();
        let item = Regex::new("<li>(.*?)</li>").unwrap();
        item.captures_iter(list).map(|it| text_of(&it[1])).collect()
    }

    #[track_caller]
    fn shows(&self, all: &[&str]) -> &Self {
        for words in all {
            assert!(self.text.contains(words), "{words:?} is not in: {}", self.text);
        }
        self
    }

    #[track_caller]
    fn lacks(&self, all: &[&str]) -> &Self {
        for words in all {
            assert!(!self.text.contains(words), "{words:?} is in: {}", self.text);
        }
        self
    }
}

/// It is killed when dropped.
struct Served {
    child: Child,
    /// `127.0.0.1:PORT`.
    address: String,
}

impl Served {
    fn start(sandbox: &Sandbox, flags: &str) -> Self {
        Self::of(sandbox.spawn(&format!("board serve --port 0 {flags}")))
    }

    fn of(mut child: Child) -> Self {
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line
            .trim()
            .strip_prefix("The board is at http://")
            .unwrap()
            .trim_end_matches('/')
            .to_owned();
        Self { child, address }
    }

    fn ask(&self, request: &str, host: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "{request} HTTP/1.1\r\n{host}connection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn page(&self) -> String {
        self.ask("GET /", &format!("host: {}\r\n", self.address))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
