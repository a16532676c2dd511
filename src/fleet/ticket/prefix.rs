//! Short ticket ids. Messages and release titles show only the first digits of an id.

use std::{fmt, str::FromStr};

use super::{Selector, TicketError};
use crate::{
    documents::{PublisherId, Sha256, Tag, lex::IndexId},
    error::{Code, Result},
    fleet::Fleet,
};

/// How many digits are shown. With fewer, the tag of a release of files could match by chance.
const SHOWN: usize = 12;

/// A ticket's id, or its first digits.
#[derive(Clone, Debug)]
pub(crate) struct TicketPrefix(String);

impl TicketPrefix {
    /// Picks the one ticket whose id starts with these digits, from the tickets for `whom`.
    pub(crate) fn pick<T>(
        &self,
        whom: impl fmt::Display,
        tickets: impl IntoIterator<Item = T>,
        id: impl Fn(&T) -> Sha256,
    ) -> Result<T, TicketError> {
        let matching = tickets.into_iter().filter(|it| id(it).to_string().starts_with(&self.0));
        match <[T; 1]>::try_from(Vec::from_iter(matching)) {
            Ok([ticket]) => Ok(ticket),
            Err(matching) => Err(TicketError::NoSuchTicket {
                whom: whom.to_string(),
                prefix: self.clone(),
                count: matching.len(),
            }),
        }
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
        let (publisher, ticket) = IndexId::split_tag(tag.as_str())?;
        let short = Self { publisher, ticket: ticket.parse().ok()? };
        (SHOWN..64).contains(&ticket.len()).then_some(short)
    }

    /// Gives the whole tag, if exactly one of the publisher's tickets has these digits.
    pub(crate) async fn complete(self, fleet: &Fleet) -> Result<Option<Tag>> {
        if fleet.publisher(&self.publisher).is_err() {
            return Ok(None);
        }
        match fleet.select(&self.publisher, &Selector::IdPrefix(self.ticket)).await {
            Err(error) if error.cause() == Code::TICKET_UNKNOWN => Ok(None),
            found => Ok(Some(
                IndexId { ticket: found?.ticket.ticket_id, publisher: self.publisher }.tag(),
            )),
        }
    }
}
