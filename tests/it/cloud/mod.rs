//! The production back ends, against Azurite and the fakes of GitHub, Key Vault and Entra.

mod attestation;
mod attestation_root;
mod azure;
mod budget;
pub mod dispatch;
mod doctor;
mod end_to_end;
mod github;
mod honest_fakes;
mod real_services;
mod reviewing;
mod secrets;
mod transfers;
