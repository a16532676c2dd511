//! Drives the `lexops` program as its users do. The hooks that these tests write need `sh`.
#![cfg(unix)]

mod architecture;
mod artifacts;
mod board;
mod channels;
mod cloud;
mod dataset;
mod defaults;
mod deploy;
mod features;
mod files;
mod fleet;
mod flows;
mod gates;
mod history;
mod hooks;
mod hostile;
mod interface;
mod keys;
mod lanes;
mod lex_release;
mod lineage;
mod pages;
mod recovery;
mod reproduce;
mod review;
mod rules;
mod signers;
mod staging;
mod stamps;
mod stored;
mod support;
mod switching_over;
mod tickets;
mod trees;
mod workflows;
