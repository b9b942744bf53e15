//! The server's loop over standard input and output. Neither a malformed message nor a panic ends it.

use std::{
    io::{self, ErrorKind},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use lsp_server::{ErrorCode, Message, Response};

use super::server::{Server, failure};

/// A request for completion follows its edit at once, and goes first. Other files wait for a pause in the typing.
const AFTER_AN_EDIT: Duration = Duration::from_millis(3);
const A_PAUSE: Duration = Duration::from_millis(200);

/// Runs until the editor says `exit` or goes away, and tells whether it had said `shutdown`.
pub fn serve() -> io::Result<bool> {
    let (sender, messages) = mpsc::channel();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        loop {
            match Message::read(&mut input) {
                Ok(Some(message)) => _ = sender.send(message),
                Err(error) if error.kind() == ErrorKind::InvalidData => eprintln!("a malformed message is left out"),
                _ => break,
            }
        }
    });
    let (mut server, mut is_shut_down, mut is_paused) = (Server::default(), false, false);
    loop {
        let patience = match () {
            () if is_shut_down => Duration::MAX,
            () if server.has_unchecked_edit() => AFTER_AN_EDIT,
            () if !server.has_affected_files() => Duration::MAX,
            () if is_paused => Duration::ZERO,
            () => A_PAUSE,
        };
        let received = messages.recv_timeout(patience);
        is_paused = received.is_err() && patience != AFTER_AN_EDIT;
        let replies = match received {
            Ok(Message::Request(request)) if is_shut_down => {
                vec![Response::new_err(request.id, ErrorCode::InvalidRequest as i32, "it is shut down".into()).into()]
            }
            Ok(Message::Request(request)) => {
                is_shut_down = request.method == "shutdown";
                let answer = contained(|| server.answer(&request.method, request.params));
                let bug = || Err(failure(ErrorCode::InternalError, "this is a bug; please report it"));
                vec![Response { id: request.id, response_result: answer.unwrap_or_else(bug) }.into()]
            }
            Ok(Message::Notification(it)) if it.method == "exit" => return Ok(is_shut_down),
            Ok(Message::Notification(it)) => {
                let outcome = contained(|| server.follow(&it.method, it.params));
                let complain = |error: lsp_server::ResponseError| eprintln!("{}: {}", it.method, error.message);
                Vec::from_iter(outcome.and_then(|outcome| outcome.map_err(complain).ok()).flatten())
            }
            Ok(Message::Response(_)) => vec![],
            Err(RecvTimeoutError::Timeout) => contained(|| server.check_next()).unwrap_or_default(),
            Err(RecvTimeoutError::Disconnected) => return Ok(is_shut_down),
        };
        replies.iter().try_for_each(|reply| reply.write(&mut io::stdout().lock()))?;
    }
}

fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}
