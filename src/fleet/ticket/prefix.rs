//! Short ticket ids. Messages and release titles show only the first digits of an id.

use std::{fmt, str::FromStr};

use crate::{
    documents::{PublisherId, Sha256, Tag, lex::IndexId},
    error::Result,
    fleet::Fleet,
};

/// How many digits are shown. With fewer, the tag of a release of files could match by chance.
const SHOWN: usize = 12;

/// A ticket's id, or its first digits.
#[derive(Clone, Debug)]
pub(crate) struct TicketPrefix(String);

impl TicketPrefix {
    pub(crate) fn matches(&self, id: &Sha256) -> bool {
        id.to_string().starts_with(&self.0)
    }
}

impl FromStr for TicketPrefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let fits = (1..=64).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
        fits.then(|| Self(text.to_ascii_lowercase()))
            .ok_or("expected a ticket's id, or its first digits, as `lexops ticket list` shows")
    }
}

impl fmt::Display for TicketPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The tag of an index with a short ticket id, such as `index-alpha-9f2c41ab07de`.
pub(crate) struct ShortTag {
    publisher: PublisherId,
    ticket: TicketPrefix,
}

impl ShortTag {
    pub(crate) fn of(tag: &Tag) -> Option<Self> {
        let (publisher, ticket) = tag.as_str().strip_prefix("index-")?.rsplit_once('-')?;
        let short = Self { publisher: publisher.parse().ok()?, ticket: ticket.parse().ok()? };
        (SHOWN..64).contains(&ticket.len()).then_some(short)
    }

    /// Gives the whole tag, if exactly one of the publisher's tickets has these digits.
    pub(crate) async fn complete(self, fleet: &Fleet) -> Result<Option<Tag>> {
        if fleet.publisher(&self.publisher).is_err() {
            return Ok(None);
        }
        let tickets = fleet.tickets_for(&self.publisher).await?;
        let mut ids =
            tickets.iter().map(|it| it.ticket.ticket_id).filter(|id| self.ticket.matches(id));
        let only = ids.next().filter(|_| ids.next().is_none());
        Ok(only.map(|ticket| IndexId { publisher: self.publisher.clone(), ticket }.tag()))
    }
}
