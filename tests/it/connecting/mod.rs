//! The way to the API server: proxies, credentials, and a server that asks for patience.

mod credentials;
mod patience;
mod proxies;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use crate::support::*;

fn server_address(world: &World) -> SocketAddr {
    world.sandbox.url().trim_start_matches("https://").parse().unwrap()
}

/// Writes an administrator's kubeconfig for this address, after `edit` has had its cluster and its user.
fn kubeconfig(world: &World, server: &str, edit: impl FnOnce(&mut Value, &mut Value)) -> PathBuf {
    let mut config = parse(&world.sandbox.kubeconfig_for(server, world.sandbox.token()));
    let mut user = config["users"][0]["user"].take();
    edit(&mut config["clusters"][0]["cluster"], &mut user);
    config["users"][0]["user"] = user;
    let path = world.directory.path().join(".kubeconfig");
    std::fs::write(&path, format!("{config:#}")).unwrap();
    path
}

/// A command that connects, reads and ends.
fn status(world: &World, kubeconfig: &Path) -> std::process::Command {
    let mut command = binary();
    command.env_clear().args(["status", "--namespace", &world.id, "--kubeconfig"]).arg(kubeconfig);
    command
}
