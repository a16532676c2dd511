//! Taking a publication over from Lex's former scripts (rule 9).

use crate::{
    documents::{Claim, ClaimRecord, claim::State},
    error::Result,
    transaction::{Subject, Transaction, TransactionError},
};

/// Replaces the claim that this run of the scripts left with one of lexops, which is in `state` and
/// which nobody holds. Any other claim stays, for the transaction to deal with.
pub(crate) async fn replace_claim(
    transaction: &Transaction<'_>,
    subject: &Subject,
    run_id: &str,
    state: State,
) -> Result<()> {
    let (slot, mut failures) = (transaction.slot(subject), 0);
    while let Some((seen, ClaimRecord::Foreign(theirs))) = slot.read_record().await?
        && theirs.run_id == run_id
    {
        if transaction.public(subject).await?.is_some() {
            let (tag, reason) = (subject.tag.clone(), "it is public");
            return Err(TransactionError::TooLate { tag, reason }.into());
        }
        let replaced_run = Some(theirs.run_id);
        let ours = Claim { state, replaced_run, ..transaction.new_claim(subject) };
        if slot.swap(Some(&seen), &ours, &mut failures).await?.is_some() {
            transaction.effects.note(format!("replaced the claim of the run {run_id}"));
        }
    }
    Ok(())
}
