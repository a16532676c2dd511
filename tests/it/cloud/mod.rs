//! The production back ends, against Azurite and the fakes of GitHub, Key Vault and Entra.

mod attestation;
mod azure;
mod doctor;
mod end_to_end;
mod github;
mod honest_fakes;
mod secrets;
mod transfers;
