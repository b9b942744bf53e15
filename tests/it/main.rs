//! Every test that runs the binary. One test program, since each costs a link.

mod api_server;
mod chaos;
mod chart;
mod children;
mod commands;
mod docs;
mod examples;
mod finalizing;
mod handovers;
mod identity;
mod isolation;
mod layers;
mod leadership;
mod limits;
mod never_stuck;
mod own_sandbox;
mod patches;
mod previews;
mod pruning;
mod quiet;
mod records;
mod recreate;
mod safe;
mod sources;
mod support;
mod upgrade;
