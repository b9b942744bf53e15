use std::time::Duration;

use super::listen::Listen;
use crate::{
    model::{EngineClass, Shard},
    program::Brake,
};

#[derive(Clone, Debug)]
pub struct Election {
    pub name: String,
    pub duration: Duration,
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// It runs only the definitions of this class.
    pub class: EngineClass,
    pub concurrency: usize,
    pub crd_timeout: Duration,
    pub exit_on_crd_timeout: bool,
    pub reconcile_timeout: Duration,
    /// If not empty, nothing outside these namespaces is watched.
    pub watch_namespaces: Vec<String>,
    pub require_service_account: bool,
    /// For every definition that has none of its own.
    pub default_brake: Option<Brake>,
    pub shard: Shard,
    pub election: Option<Election>,
    /// The Lease that lists its definitions. Without one, a definition that goes while it is down is not released.
    pub register: Option<String>,
    pub listen: Option<Listen>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            class: EngineClass::default(),
            // Enough to keep an API server busy, and within the seats that priority and fairness gives one account.
            concurrency: 16,
            crd_timeout: Duration::from_secs(300),
            exit_on_crd_timeout: false,
            reconcile_timeout: Duration::from_secs(300),
            watch_namespaces: vec![],
            require_service_account: false,
            default_brake: None,
            shard: Shard::WHOLE,
            election: None,
            register: None,
            listen: None,
        }
    }
}
