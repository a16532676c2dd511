//! Git over HTTP, by `git http-backend`, and the contents of a branch. Git wants a token, unless a
//! test lets anyone clone.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use tokio::io::AsyncWriteExt;

use super::{Call, Caller, Shared, State, not_found};
use crate::server::{self, Logged, Response};

impl State {
    /// Every repository exists, so one that `git_root` lacks is made elsewhere.
    pub fn git_dir(&self, repository: &str) -> PathBuf {
        let name = repository.rsplit('/').next().unwrap().to_ascii_lowercase() + ".git";
        let given = self.git_root.as_ref().map(|root| root.join(&name)).filter(|it| it.exists());
        let git_dir = given.unwrap_or_else(|| self.folder.path().join(name));
        if !git_dir.exists() {
            let made = Command::new("git")
                .args(["init", "--quiet", "--bare", "--template="])
                .arg(&git_dir)
                .status();
            assert!(made.unwrap().success());
        }
        git_dir
    }
}

impl Call<'_> {
    /// One file, in the raw media type.
    pub(super) fn contents(&mut self, path: &[&str]) -> Response {
        assert_eq!(self.request.header("accept"), Some("application/vnd.github.raw+json"));
        let object = format!("{}:{}", self.request.query()["ref"], path.join("/"));
        let mut git = Command::new("git");
        let shown = git
            .arg("-C")
            .arg(self.state.git_dir(&self.repository))
            .args(["cat-file", "blob", &object])
            .output()
            .unwrap();
        if shown.status.success() { server::bytes(200, shown.stdout) } else { not_found() }
    }
}

pub(super) async fn serve(state: &Shared, request: &Logged, body: Vec<u8>) -> Response {
    let segments = request.segments();
    let git_dir = {
        let state = &mut *state.lock().unwrap();
        let basic =
            request.bearer().and_then(|basic| String::from_utf8(STANDARD.decode(basic).ok()?).ok());
        let token = basic.as_ref().and_then(|basic| Some(basic.split_once(':')?.1));
        let repository = format!("{}/{}", segments[0], segments[1].trim_end_matches(".git"));
        let is_open = state.anyone_may_clone && !request.target.contains("receive-pack");
        let Some(caller) =
            Caller::identify(state, token).filter(|caller| caller.is_known || is_open)
        else {
            return server::with(
                server::bytes(401, ""),
                "www-authenticate",
                r#"Basic realm="GitHub""#,
            );
        };
        if !caller.sees(state, &repository) {
            return server::bytes(404, "Repository not found.");
        } else if request.target.contains("receive-pack") && !caller.writes {
            return server::bytes(403, "Write access to repository not granted.");
        }
        state.git_dir(&repository)
    };

    let header = |name| request.header(name).unwrap_or_default();
    let mut child = tokio::process::Command::new("git")
        .args([
            "-c",
            "uploadpack.allowFilter",
            "-c",
            "uploadpack.allowAnySHA1InWant",
            "http-backend",
        ])
        .env("GIT_PROJECT_ROOT", git_dir)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "publisher"),
            ("REQUEST_METHOD", &request.method),
            ("PATH_INFO", &format!("/{}", segments[2..].join("/"))),
            ("QUERY_STRING", request.target.split_once('?').unwrap_or_default().1),
            ("CONTENT_TYPE", header("content-type")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ("GIT_PROTOCOL", header("git-protocol")),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    tokio::spawn(async move { stdin.write_all(&body).await });
    let mut output = child.wait_with_output().await.unwrap().stdout;

    let body = output.split_off(output.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(output).unwrap();
    let field = |name| head.lines().find_map(|line| line.strip_prefix(name));
    let status = field("Status: ").map_or(200, |status| status[..3].parse().unwrap());
    server::with(
        server::bytes(status, body),
        "content-type",
        field("Content-Type: ").unwrap_or("text/plain"),
    )
}
