//! Answers the protocol's requests and follows its notifications.

use std::path::{Component, PathBuf};

use gen_lsp_types::{self as lsp, Notification as _};
use lsp_server::{ErrorCode, Message, Notification, Request, ResponseError};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    arguments,
    buffer::{self, Buffer},
    completion, fixes, highlight, hover, navigation, outline, preview, rename,
    session::Session,
    workspace::{Workspace, real_path},
};
use crate::typing::DefaultBrake;

/// It takes the address of a file, and gives the text of its rendered children.
const RENDER: &str = "evenkeel.render";

type Answer = Result<Value, ResponseError>;

/// The `initializationOptions`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    /// What `check` would be given, relative to the first folder. Without any, the folders themselves.
    rules: Vec<PathBuf>,
    default_brake: bool,
}

#[derive(Default)]
pub struct Server {
    /// The first is for the editor's roots.
    sessions: Vec<Session>,
    can_watch: bool,
}

pub fn failure(code: ErrorCode, message: impl ToString) -> ResponseError {
    ResponseError { code: code as i32, message: message.to_string(), data: None }
}

fn refused(why: String) -> ResponseError {
    failure(ErrorCode::RequestFailed, why)
}

fn parse<P: DeserializeOwned>(params: Value) -> Result<P, ResponseError> {
    serde_json::from_value(params).map_err(|error| failure(ErrorCode::InvalidParams, error))
}

fn capabilities() -> lsp::ServerCapabilities {
    let characters = |all: &str| Some(all.chars().map(String::from).collect());
    let change = Some(lsp::TextDocumentSyncKind::Full);
    let sync =
        lsp::TextDocumentSyncOptions { open_close: Some(true), change, save: Some(true.into()), ..Default::default() };
    let legend =
        lsp::SemanticTokensLegend { token_types: highlight::LEGEND.map(String::from).into(), token_modifiers: vec![] };
    lsp::ServerCapabilities {
        text_document_sync: Some(sync.into()),
        completion_provider: Some(lsp::CompletionOptions {
            trigger_characters: characters(".|$'"),
            ..Default::default()
        }),
        hover_provider: Some(true.into()),
        signature_help_provider: Some(lsp::SignatureHelpOptions {
            trigger_characters: characters("(,"),
            ..Default::default()
        }),
        definition_provider: Some(true.into()),
        references_provider: Some(true.into()),
        document_symbol_provider: Some(true.into()),
        code_action_provider: Some(true.into()),
        rename_provider: Some(lsp::RenameOptions { prepare_provider: Some(true), ..Default::default() }.into()),
        execute_command_provider: Some(lsp::ExecuteCommandOptions {
            commands: vec![RENDER.into()],
            ..Default::default()
        }),
        semantic_tokens_provider: Some(
            lsp::SemanticTokensOptions { legend, full: Some(true.into()), ..Default::default() }.into(),
        ),
        ..Default::default()
    }
}

impl Server {
    pub fn answer(&mut self, method: &str, params: Value) -> Answer {
        use lsp::LspRequestMethod as Method;
        match Method::from(method) {
            Method::Initialize => self.initialize(params),
            Method::Shutdown => Ok(Value::Null),
            Method::TextDocumentCompletion => {
                self.at(parse(params)?, |all, own, at| Ok(json!(completion::complete(all, own, at))))
            }
            Method::TextDocumentHover => self.at(parse(params)?, |all, own, at| Ok(json!(hover::hover(all, own, at)))),
            Method::TextDocumentSignatureHelp => {
                self.at(parse(params)?, |all, own, at| Ok(json!(arguments::signature_help(all, own, at))))
            }
            Method::TextDocumentDefinition => {
                self.at(parse(params)?, |all, own, at| Ok(json!(navigation::definition(all, own, at))))
            }
            Method::TextDocumentReferences => {
                let lsp::ReferenceParams { context, text_document_position_params: place, .. } = parse(params)?;
                self.at(place, |all, own, at| {
                    Ok(json!(navigation::references(all, own, at, context.include_declaration)))
                })
            }
            Method::TextDocumentPrepareRename => {
                self.at(parse(params)?, |all, own, at| Ok(json!(rename::prepare(all, own, at).map_err(refused)?)))
            }
            Method::TextDocumentRename => {
                let lsp::RenameParams { new_name, text_document_position_params: place, .. } = parse(params)?;
                self.scan();
                self.at(place, |all, own, at| Ok(json!(rename::rename(all, own, at, &new_name).map_err(refused)?)))
            }
            Method::TextDocumentDocumentSymbol => {
                let lsp::DocumentSymbolParams { text_document, .. } = parse(params)?;
                self.of(&text_document.uri, |session, own| outline::outline(&session.workspace, own))
            }
            Method::TextDocumentSemanticTokensFull => {
                let lsp::SemanticTokensParams { text_document, .. } = parse(params)?;
                self.of(&text_document.uri, |session, own| lsp::SemanticTokens {
                    result_id: None,
                    data: highlight::tokens(&session.workspace, own),
                })
            }
            Method::TextDocumentCodeAction => {
                let lsp::CodeActionParams { text_document, range, .. } = parse(params)?;
                self.of(&text_document.uri, |it, own| fixes::offer(&it.workspace, own, it.board.shown_at(own, range)))
            }
            Method::WorkspaceExecuteCommand => self.execute(parse(params)?),
            _ => Err(failure(ErrorCode::MethodNotFound, format!("there is no method {method}"))),
        }
    }

    fn find(&self, uri: &lsp::Uri) -> Option<(&Session, &Buffer)> {
        self.sessions.iter().find_map(|session| Some((session, session.buffer(uri)?)))
    }

    fn of<T: Serialize>(&self, uri: &lsp::Uri, answer: impl FnOnce(&Session, &Buffer) -> T) -> Answer {
        Ok(json!(self.find(uri).map(|(session, buffer)| answer(session, buffer))))
    }

    fn at(
        &self,
        place: lsp::TextDocumentPositionParams,
        answer: impl FnOnce(&Workspace, &Buffer, usize) -> Answer,
    ) -> Answer {
        let Some((session, buffer)) = self.find(&place.text_document.uri) else { return Ok(Value::Null) };
        answer(&session.workspace, buffer, buffer.offset(place.position))
    }

    fn session_for(&mut self, uri: &lsp::Uri) -> &mut Session {
        let directory = buffer::path_of(uri).and_then(|path| Some(path.parent()?.to_owned()));
        let has_it = self.sessions.iter().position(|session| session.workspace.name_of(uri).is_some());
        match has_it.or_else(|| self.sessions.iter().position(|it| directory.is_some() && it.directory == directory)) {
            Some(position) => &mut self.sessions[position],
            None => {
                let main = self.sessions.first().map(|first| (first.workspace.brake, first.workspace.roots.clone()));
                let (brake, roots) = main.unwrap_or_default();
                let session = self.sessions.push_mut(Session { directory, ..Session::default() });
                (session.workspace.brake, session.workspace.apart_from) = (brake, Some(roots));
                session
            }
        }
    }

    fn execute(&self, lsp::ExecuteCommandParams { command, arguments, .. }: lsp::ExecuteCommandParams) -> Answer {
        let uri = arguments.iter().flatten().next().and_then(Value::as_str).map(lsp::Uri::from);
        let uri = uri.filter(|_| command == RENDER);
        let usage = || failure(ErrorCode::InvalidParams, format!("the command is {RENDER}, with the URI of a file"));
        self.of(&uri.ok_or_else(usage)?, |session, own| preview::render(&session.workspace, own))
    }

    /// It reads no more than it needs, so that no oddity among an editor's capabilities keeps it from starting.
    fn initialize(&mut self, mut params: Value) -> Answer {
        let options: Option<Options> = parse(params["initializationOptions"].take())?;
        let Options { rules, default_brake } = options.unwrap_or_default();
        let folders: Option<Vec<lsp::WorkspaceFolder>> = parse(params["workspaceFolders"].take())?;
        let root: Option<lsp::Uri> = parse(params["rootUri"].take())?;
        let folders = folders.map_or(Vec::from_iter(root), |all| all.into_iter().map(|it| it.uri).collect());
        let folders: Vec<_> = folders.iter().filter_map(buffer::path_of).collect();
        let base = folders.first().cloned().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let leads_up = |path: &PathBuf| path.components().any(|step| step == Component::ParentDir);
        let rules = rules.iter().map(|path| base.join(path).components().collect::<PathBuf>());
        let rules: Vec<_> = rules.map(|path| if leads_up(&path) { real_path(&path) } else { path }).collect();
        let workspace = &mut self.sessions.push_mut(Session::default()).workspace;
        workspace.roots = if rules.is_empty() { folders } else { rules };
        workspace.brake = if default_brake { DefaultBrake::Present } else { DefaultBrake::Absent };
        self.can_watch = params["capabilities"]["workspace"]["didChangeWatchedFiles"]["dynamicRegistration"] == true;
        let server_info =
            Some(lsp::ServerInfo { name: "evenkeel".into(), version: Some(env!("CARGO_PKG_VERSION").into()) });
        Ok(json!(lsp::InitializeResult { capabilities: capabilities(), server_info }))
    }

    /// Gives what is to be sent in return.
    pub fn follow(&mut self, method: &str, params: Value) -> Result<Option<Message>, ResponseError> {
        use lsp::LspNotificationMethod as Method;
        match Method::from(method) {
            Method::Initialized => {
                self.scan();
                return Ok(self.can_watch.then(watch_files));
            }
            Method::TextDocumentDidOpen => {
                let lsp::DidOpenTextDocumentParams { text_document: item } = parse(params)?;
                let session = self.session_for(&item.uri);
                session.edit(item.uri, item.version, &item.text);
                session.scan();
            }
            Method::TextDocumentDidChange => {
                let lsp::DidChangeTextDocumentParams { text_document, content_changes } = parse(params)?;
                use lsp::TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument as Whole;
                if let Some(Whole(change)) = content_changes.last() {
                    let uri = text_document.text_document_identifier.uri;
                    self.session_for(&uri).edit(uri, text_document.version, &change.text);
                }
            }
            Method::TextDocumentDidClose => {
                let lsp::DidCloseTextDocumentParams { text_document } = parse(params)?;
                self.session_for(&text_document.uri).close(&text_document.uri);
            }
            Method::TextDocumentDidSave | Method::WorkspaceDidChangeWatchedFiles => self.scan(),
            _ => {}
        }
        Ok(None)
    }

    fn scan(&mut self) {
        self.sessions.iter_mut().for_each(Session::scan);
    }

    pub fn has_unchecked_edit(&self) -> bool {
        self.sessions.iter().any(|session| !session.board.edited.is_empty())
    }

    pub fn has_affected_files(&self) -> bool {
        self.sessions.iter().any(|session| !session.board.affected.is_empty())
    }

    pub fn check_next(&mut self) -> Vec<Message> {
        let most_due =
            self.sessions.iter_mut().min_by_key(|it| (it.board.edited.is_empty(), it.board.affected.is_empty()));
        let news = most_due.into_iter().flat_map(|session| session.board.check_next(&session.workspace));
        let method = lsp::PublishDiagnosticsNotification::METHOD;
        news.map(|params| Notification::new(method.to_string(), params).into()).collect()
    }
}

fn watch_files() -> Message {
    let watchers = ["**/*.{yaml,yml,json}", "**/.schemas/cluster/*.json"].map(|glob| json!({"globPattern": glob}));
    let registration = lsp::Registration {
        id: "files".into(),
        method: lsp::DidChangeWatchedFilesNotification::METHOD.to_string(),
        register_options: Some(json!({"watchers": watchers})),
    };
    let method = <lsp::RegistrationRequest as lsp::Request>::METHOD.to_string();
    Request::new(0.into(), method, lsp::RegistrationParams { registrations: vec![registration] }).into()
}
