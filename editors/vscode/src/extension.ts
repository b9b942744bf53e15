import * as vscode from "vscode";
import { ExecuteCommandRequest, LanguageClient } from "vscode-languageclient/node";

const SCHEME = "evenkeel-preview";
const PAUSE_MS = 150;

let client: LanguageClient | undefined;

/** A preview's address holds that of its file as the query. */
class Previews implements vscode.TextDocumentContentProvider {
  private readonly changes = new vscode.EventEmitter<vscode.Uri>();
  private timer: NodeJS.Timeout | undefined;
  readonly onDidChange = this.changes.event;

  async provideTextDocumentContent(preview: vscode.Uri): Promise<string> {
    const command = { command: "evenkeel.render", arguments: [preview.query] };
    const text: unknown = await client?.sendRequest(ExecuteCommandRequest.type, command);
    return typeof text === "string" ? text : "# the language server is not running";
  }

  /** Any file may be a sample or a library of the one that is shown. */
  refreshSoon(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      for (const { uri } of vscode.workspace.textDocuments.filter((open) => open.uri.scheme === SCHEME)) {
        this.changes.fire(uri);
      }
    }, PAUSE_MS);
  }
}

async function showPreview({ document }: vscode.TextEditor): Promise<void> {
  const name = document.uri.path.split("/").pop() ?? "";
  const preview = vscode.Uri.from({ scheme: SCHEME, path: `rendered ${name}`, query: document.uri.toString() });
  await vscode.window.showTextDocument(preview, { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true });
}

async function start(): Promise<void> {
  await deactivate();
  const settings = vscode.workspace.getConfiguration("evenkeel");
  client = new LanguageClient(
    "evenkeel",
    { command: settings.get("path", "evenkeel"), args: ["lsp"] },
    {
      documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "yaml" })),
      initializationOptions: {
        rules: settings.get<string[]>("rules", []),
        defaultBrake: settings.get("defaultBrake", false),
      },
    },
  );
  await client.start();
}

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const previews = new Previews();
  context.subscriptions.push(
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, previews),
    vscode.commands.registerTextEditorCommand("evenkeel.preview", (editor) => void showPreview(editor)),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (document.uri.scheme !== SCHEME) previews.refreshSoon();
    }),
    // The server sends these after each start, too.
    vscode.languages.onDidChangeDiagnostics(() => {
      previews.refreshSoon();
    }),
    vscode.workspace.onDidChangeWorkspaceFolders(start),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration("evenkeel")) await start();
    }),
  );
  await start();
}

export async function deactivate(): Promise<void> {
  if (client?.isRunning()) await client.stop();
}
