//! The production back ends, against Azurite and the fakes of GitHub, Key Vault and Entra.

mod attestation;
mod azure;
pub mod dispatch;
mod doctor;
mod end_to_end;
mod github;
mod honest_fakes;
mod reviewing;
mod secrets;
mod transfers;
