//! One file of a branch, for a reader who has no git.

use reqwest::{Method, header};

use super::GitHub;
use crate::{documents::Repository, error::Result};

impl GitHub {
    /// Nothing if the file, the branch or the repository is absent, or is hidden from this reader.
    pub(crate) async fn file(
        &self,
        repository: &Repository,
        branch: &str,
        path: &str,
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let call = self.call(repository, format_args!("reading {path}"));
        let mut url = call.url(&Vec::from_iter(["contents"].into_iter().chain(path.split('/'))));
        url.query_pairs_mut().append_pair("ref", branch);
        let request = call.request(Method::GET, url).await?;
        let request = request.header(header::ACCEPT, "application/vnd.github.raw+json");
        let response = self.http.send(&call.action, request).await?;
        match response.status().as_u16() {
            200 => self.http.body(&call.action, response, limit).await.map(Some),
            404 => Ok(None),
            _ => Err(call.reply(response).await?.failure()),
        }
    }
}
