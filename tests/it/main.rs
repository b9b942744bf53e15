//! Every test that runs the binary. One test program, since each costs a link.

mod api_server;
mod chaos;
mod children;
mod examples;
mod never_stuck;
mod quiet;
mod safe;
mod support;
