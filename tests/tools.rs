//! Checks with programs that `cargo test` cannot fetch: yaml-language-server, Neovim and promtool. `.ci/run` installs them.

#[expect(dead_code, unused_imports, reason = "the cluster tests use the rest")]
#[path = "it/support/mod.rs"]
mod support;

use std::process::Command;

use support::{
    editor::{Editor, uri},
    *,
};

#[test]
fn an_editor_completes_explains_and_checks_definitions() {
    let mut editor = Editor::start(Command::new("yaml-language-server").arg("--stdio"), None);
    // The stores of schemas are on the network.
    editor.settings["yaml"] = json!({"validate": true, "hover": true, "completion": true, "schemaStore": {"enable": false}, "kubernetesCRDStore": {"enable": false}});
    let (path, webapp) = (repository("examples/webapp/unsaved.yaml"), read("examples/webapp/reconciler.yaml"));
    editor.open(&path, &webapp.replace("deleteWhen:", "delete:"));
    let (uri, errors) = (uri(&path), editor.diagnostics(&path));
    assert!(matches!(&errors[..], [error] if error.to_string().contains("delete is not allowed")), "{errors:?}");
    let at = |key: &str, character: usize| json!({"textDocument": {"uri": uri}, "position": {"line": webapp.lines().position(|line| line.contains(key)), "character": character}});
    assert!(editor.ask("textDocument/completion", at("deleteWhen:", 12)).unwrap().to_string().contains("deleteWhen"));
    assert!(editor.ask("textDocument/hover", at("ignore:", 8)).unwrap().to_string().contains("JSONPaths of fields"));

    let files = std::fs::read_dir(repository("examples"))
        .unwrap()
        .filter_map(|example| std::fs::read_dir(example.unwrap().path()).ok())
        .flatten();
    let mut opened = 0;
    for path in files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
    {
        let text = std::fs::read_to_string(&path).unwrap();
        if text.contains("apiVersion: evenkeel.dev/") {
            assert!(text.starts_with("# yaml-language-server: $schema="), "{} has no modeline", path.display());
            editor.open(&path, &text);
            assert_eq!(editor.diagnostics(&path), [json!(null); 0], "{}", path.display());
            opened += 1;
        }
    }
    assert!(opened >= 26);
}

/// It runs after the set-up lines of the manual, on a copy of an example.
const IN_NEOVIM: &str = r#"
local function await(what, holds) assert(vim.wait(60000, holds, 10), what) end
vim.cmd.edit('reconciler.yaml')
await('the server attaches', function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
local own, client = vim.api.nvim_get_current_buf(), vim.lsp.get_clients({ bufnr = 0 })[1]
local function text(buffer) return table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), '\n') end
local function ask(method)
  return client:request_sync(method, vim.lsp.util.make_position_params(0, 'utf-16'), 60000, own).result
end

vim.cmd([[%s/image: ${{ parent.spec.image/image: 🚀${{ parent.spec.imgae/]])
await('the mistake shows', function() return #vim.diagnostic.get(own) == 1 end)
local mistake = vim.diagnostic.get(own)[1]
vim.api.nvim_win_set_cursor(0, { mistake.lnum + 1, mistake.col })
assert(vim.fn.expand('<cword>') == 'imgae')
assert(vim.iter(ask('textDocument/completion')):any(function(item) return item.label == 'replicas' end))
vim.lsp.buf.code_action({ apply = true })
await('the fix clears it', function() return #vim.diagnostic.get(own) == 0 end)
assert(ask('textDocument/hover').contents.value:find('nginx:1.27', 1, true))
await('it is highlighted', function()
  return (vim.lsp.semantic_tokens.get_at_pos(own, mistake.lnum, mistake.col) or {})[1] ~= nil
end)

vim.cmd.EvenkeelPreview()
local preview = vim.fn.bufnr('evenkeel://preview')
await('the preview shows', function() return text(preview):find('replicas: 2', 1, true) ~= nil end)
vim.cmd([[%s/replicas: ${{ parent.spec.replicas/& + 5/]])
await('the preview follows', function() return text(preview):find('replicas: 7', 1, true) ~= nil end)

vim.api.nvim_win_set_cursor(0, { mistake.lnum + 1, mistake.col })
vim.lsp.buf.rename('picture')
await('the sample is renamed too', function()
  return vim.fn.bufloaded('sample.yaml') == 1 and text(vim.fn.bufnr('sample.yaml')):find('picture: nginx') ~= nil
end)
assert(text(own):find('picture: string', 1, true))
io.write('all seen')
"#;

#[tokio::test]
async fn neovim_works_with_the_lines_of_the_manual() {
    let (folder, manual) = (tempfile::tempdir().unwrap(), read("docs/editors.md"));
    let set_up: String = manual.split("```lua\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    std::fs::write(folder.path().join("script.lua"), set_up + IN_NEOVIM).unwrap();
    // As a Windows editor saves it.
    let definition = format!("\u{feff}{}", read("examples/webapp/reconciler.yaml").replace('\n', "\r\n"));
    std::fs::write(folder.path().join("reconciler.yaml"), definition).unwrap();
    std::fs::write(folder.path().join("sample.yaml"), read("examples/webapp/sample.yaml")).unwrap();
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_evenkeel")).parent().unwrap().display();
    let mut command = Command::new("nvim");
    command.current_dir(folder.path()).env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
    command.env("XDG_STATE_HOME", folder.path().join(".state")).args([
        "--clean",
        "--headless",
        "-n",
        "-l",
        "script.lua",
    ]);
    assert_eq!(execute(command).await.exits(0).stdout, "all seen");
}

async fn promtool(world: &World, arguments: &str, input: &str) {
    let mut command = Command::new("promtool");
    world.write(".input", input);
    command
        .current_dir(repository(""))
        .args(arguments.split(' '))
        .stdin(std::fs::File::open(world.directory.path().join(".input")).unwrap());
    execute(command).await.exits(0);
}

#[tokio::test]
async fn promtool_accepts_the_metrics_and_the_alerts_and_the_dashboard_use_only_those() {
    let world = World::with(ONE_CHILD).await;
    let engine = world.start().await;
    world.fail("PATCH configmaps/a", Fault::Refuse(409), 1);
    world.thing("a", "{value: 1}").await;
    engine.metric("evenkeel_parents ready", |count| count == 1.0).await;
    assert_eq!([engine.http("/healthz").await.0, engine.http("/other").await.0], [200, 404]);
    let metrics = engine.http("/metrics").await.1;
    promtool(&world, "check metrics", &metrics).await;
    promtool(&world, "check rules charts/evenkeel/files/alerts.yaml", "").await;
    assert!(metrics.contains(r#"evenkeel_api_requests_total{verb="patch",code="409"} 1"#), "{metrics}");

    let names = |text: &str| -> std::collections::BTreeSet<_> {
        text.split(|c: char| !c.is_ascii_lowercase() && c != '_')
            .filter(|word| word.starts_with("evenkeel_"))
            .map(str::to_owned)
            .collect()
    };
    let declared = names(&metrics.lines().filter(|line| line.starts_with("# TYPE")).collect::<Vec<_>>().join("\n"));
    assert!(names(&read("charts/evenkeel/files/alerts.yaml")).is_subset(&declared));
    assert_eq!(names(&read("docs/operations.md")), declared);

    let queries = dashboard_queries();
    let rules: Vec<_> = queries.iter().map(|query| json!({"record": "query", "expr": query})).collect();
    world.write(".rules", &json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    promtool(&world, &format!("check rules --lint=none {}/.rules", world.rules()), "").await;
    // A series is a name before a selector. Only a histogram has buckets.
    let series = regex::Regex::new(r"([\w:]+)\{").unwrap();
    let exists = |name: &str| match name.strip_suffix("_bucket") {
        Some(histogram) => metrics.contains(&format!("# TYPE {histogram} histogram")),
        None => declared.contains(name) && !metrics.contains(&format!("# TYPE {name} histogram")),
    };
    for query in &queries {
        let selected: Vec<_> = series.captures_iter(query).map(|found| found[1].to_owned()).collect();
        assert!(!selected.is_empty(), "{query}");
        assert!(selected.iter().chain(&names(query)).all(|name| exists(name)), "no such metric: {query}");
    }
}

/// The queries of the panels and of the variables, as Grafana sends them.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("charts/evenkeel/files/dashboard.json")).unwrap();
    let all = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let panels = all(&dashboard["panels"]).into_iter().flat_map(|panel| [all(&panel["panels"]), vec![panel]].concat());
    let targets = panels.flat_map(|panel| all(&panel["targets"]));
    let of_panels = targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "1m"));
    let variables = all(&dashboard["templating"]["list"]).into_iter().filter(|variable| variable["type"] == "query");
    let of_variables = variables.map(|variable| {
        let arguments = variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap();
        arguments.rsplit_once(',').unwrap().0.to_owned()
    });
    let queries: Vec<_> = of_panels.chain(of_variables).collect();
    assert!(queries.len() >= 20);
    queries
}
