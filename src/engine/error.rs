use super::listen::Listen;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}: {1}")]
    Listen(Listen, std::io::Error),
    #[error("{0}")]
    CrdTimeout(String),
    #[error("cannot start the leader election: {0}")]
    Election(String),
}
