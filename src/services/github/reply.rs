//! An answer of the API, read whole. A rate limit becomes an error here, so that no caller can
//! take its 403 for a missing permission.

use std::{sync::atomic::Ordering, time::Duration};

use jiff::Timestamp;
use reqwest::{Response, header::HeaderMap};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use super::GitHub;
use crate::{
    error::{Error, Result},
    services::{ServiceError, http, secret},
};

/// A page of a hundred releases, each with long notes and many assets.
const LIMIT: u64 = 64 << 20;

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(super) next_page: Option<Url>,
    action: String,
    body: Vec<u8>,
    is_anonymous: bool,
}

impl Reply {
    pub(super) async fn read(github: &GitHub, action: &str, response: Response) -> Result<Self> {
        let headers = response.headers().clone();
        let is_graphql = response.url().path().ends_with("/graphql");
        let reply = Self {
            status: response.status().as_u16(),
            next_page: text(&headers, "link").and_then(Self::next_link),
            action: action.to_owned(),
            body: github.http.body(action, response, LIMIT).await?,
            is_anonymous: github.credentials.is_anonymous(),
        };
        let strikes = github.strikes.load(Ordering::Relaxed);
        // The reset is a time on GitHub's clock, which ours may be far from.
        let date = text(&headers, "date").and_then(|date| jiff::fmt::rfc2822::parse(date).ok());
        let now = date.map_or_else(Timestamp::now, |date| date.timestamp());
        // GraphQL reports a rate limit among the errors of an answer whose status is 200.
        let is_refused =
            matches!(reply.status, 403 | 429) || (is_graphql && reply.says("rate limit"));
        let Some(wait) = reply.rate_limit(&headers, now, strikes).filter(|_| is_refused) else {
            github.strikes.store(0, Ordering::Relaxed);
            return Ok(reply);
        };
        github.strikes.store(strikes + 1, Ordering::Relaxed);
        let more = if reply.is_anonymous { "; a token in GH_TOKEN raises it" } else { "" };
        let problem = format!("GitHub's rate limit asks for a wait of {} s{more}", wait.as_secs());
        Err(ServiceError::transient(action, problem).not_before(Some(wait)).into())
    }

    /// From `<https://…>; rel="next", <https://…>; rel="last"`.
    pub(crate) fn next_link(links: &str) -> Option<Url> {
        let mut links = links.split('<').filter_map(|link| link.split_once('>'));
        links.find(|(_, relation)| relation.contains(r#"rel="next""#))?.0.parse().ok()
    }

    /// How long a refusal asks us to wait, if it is for either of the two rate limits.
    fn rate_limit(&self, headers: &HeaderMap, now: Timestamp, strikes: u32) -> Option<Duration> {
        let number = |name| text(headers, name)?.parse::<i64>().ok();
        let seconds = match (number("retry-after"), number("x-ratelimit-remaining")) {
            (Some(seconds), _) => seconds,
            (None, Some(0)) => {
                number("x-ratelimit-reset").map_or(60, |at| at - now.as_second() + 1)
            }
            _ if self.status == 429 || self.says("rate limit") => 60 << strikes.min(8),
            _ => return None,
        };
        Some(Duration::from_secs(seconds.max(0).unsigned_abs()))
    }

    pub(crate) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body of a success.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.is_success() {
            return Err(self.failure());
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            ServiceError::transient(&self.action, format!("the answer is unreadable: {error}"))
                .into()
        })
    }

    /// All that an error's body says.
    pub(crate) fn message(&self) -> String {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Body {
            message: String,
            errors: Vec<serde_json::Value>,
        }
        let Body { message, errors } = serde_json::from_slice(&self.body).unwrap_or_default();
        let details = errors.iter().flat_map(|error| {
            [error, &error["field"], &error["code"], &error["message"]]
                .into_iter()
                .filter_map(|part| part.as_str().filter(|&part| part != "custom"))
        });
        secret::redact(
            &[message.as_str()].into_iter().chain(details).collect::<Vec<_>>().join(": "),
        )
    }

    /// `words` must be in lower case.
    pub(crate) fn says(&self, words: &str) -> bool {
        self.message().to_ascii_lowercase().contains(words)
    }

    pub(crate) fn failure(&self) -> Error {
        self.failure_with(match self.status {
            301 | 307 => "the repository has moved; use its new name",
            401..=404 if self.is_anonymous => "check the repository's name, and set GH_TOKEN",
            401 => "the token is wrong, or has expired",
            403 | 404 => "check the repository's name, and what the token may do there",
            _ => "mend the cause, then run the same command again",
        })
    }

    pub(crate) fn failure_with(&self, hint: &str) -> Error {
        http::failure(&self.action, self.status, &self.message(), hint).into()
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(
        status: u16,
        message: &str,
        headers: &[(&'static str, &str)],
        strikes: u32,
    ) -> Option<u64> {
        let body = serde_json::json!({ "message": message }).to_string().into();
        let reply =
            Reply { status, next_page: None, action: String::new(), body, is_anonymous: false };
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let now = Timestamp::from_second(1000).unwrap();
        reply.rate_limit(&headers.collect(), now, strikes).map(|wait| wait.as_secs())
    }

    #[test]
    fn both_rate_limits_are_told_from_a_missing_permission() {
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1030")];
        let left = [("x-ratelimit-remaining", "12"), ("x-ratelimit-reset", "1030")];
        let secondary = "You have exceeded a secondary rate limit.";
        for status in [403, 429] {
            assert_eq!(wait(status, "API rate limit exceeded", &spent, 0), Some(31));
            assert_eq!(wait(status, secondary, &[("retry-after", "7"), spent[0]], 0), Some(7));
            assert_eq!(
                [0, 1, 2].map(|n| wait(status, secondary, &left, n)),
                [60, 120, 240].map(Some)
            );
        }
        assert_eq!(wait(403, "Resource not accessible by integration", &left, 0), None);
    }
}
