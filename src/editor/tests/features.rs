use gen_lsp_types as lsp;

use super::{DEFINITION, FILES, Scene, TEST, edited};
use crate::editor::{arguments, diagnostics::Board, fixes, highlight, hover, navigation, outline, preview, rename};

fn hovered(scene: &Scene) -> String {
    match scene.ask(hover::hover).map(|hover| hover.contents) {
        Some(lsp::Contents::MarkupContent(markup)) => markup.value,
        _ => String::new(),
    }
}

#[test]
fn hover_gives_the_type_the_description_and_the_value_for_the_sample() {
    let image = "```text\nimage: string\n```\n\nWhat to run\n\nIt is required.\n\nFor Site default/shop:\n\n```yaml\nnginx\n```";
    assert_eq!(hovered(&Scene::at("parent.spec.im¦age")), image);
    for (place, parts) in [
        ("parent.spec.si¦ze }}", &["size: integer", "shop:\n\n```yaml\n2\n"][..]),
        ("item.na¦me", &["a.example", "b.example"]),
        ("| rep¦lace", &["text | replace(old, new, count?)", "a-example", "b-example"]),
        ("vars.cont¦ainer", &["{image: string, name: string}", "image: nginx"]),
        ("    cont¦ainer:", &["image: nginx"]),
        ("children.server.metadata.na¦me", &["```yaml\nshop\n"]),
        ("params.a¦pp", &["```yaml\nsite\n"]),
        ("repli¦cas: $", &["replicas: integer", "Number of desired pods"]),
        ("depend¦sOn: [server]\n      for", &["must be ready before"]),
        ("$.spec.repl¦icas", &["Number of desired pods"]),
    ] {
        let text = hovered(&Scene::at(place));
        assert!(parts.iter().all(|part| text.contains(part)), "{place}: {text}");
    }
    let missing = Scene::with("parent.spec.size }}", "inputs.settings.da¦ta.size | default(1) }}");
    assert!(hovered(&Scene::with("| replace('.', '-')", "| rep¦lace('.', ')')")).contains("a)example"));
    assert!(hovered(&missing).ends_with("It is missing."));
    assert!(
        hovered(&Scene::with("parent.spec.size }}", "(parent.spec.size + 1) | str¦ing | int }}"))
            .ends_with("\"3\"\n```")
    );
}

#[test]
fn the_preview_follows_the_text_of_any_file_that_it_rests_on() {
    let rendered = |old, new| Scene::with(old, new).ask(|workspace, buffer, _| preview::render(workspace, buffer));
    assert!(rendered("size }}", "size + 5 }}").contains("replicas: 7"));
    assert!(rendered("image: nginx", "image: httpd").contains("image: httpd"));
    assert!(rendered("${{ params.app }}", "x-${{ params.app }}").contains("name: x-site"));
    assert!(
        rendered("size }}", "size | nope }}").starts_with("# error: /nowhere/definition.yaml:36:44: unknown filter")
    );
    assert!(rendered("kind: Site\nmetadata:\n  name: shop", "kind: Other").contains("site has no sample"));
}

fn lines(scene: &Scene, locations: &[lsp::Location]) -> Vec<String> {
    let line = |at: &lsp::Location| {
        let buffer = scene.workspace.buffers().find(|buffer| buffer.uri == at.uri).unwrap();
        buffer.text().lines().nth(at.range.start.line as usize).unwrap().trim().to_owned()
    };
    locations.iter().map(line).collect()
}

#[test]
fn a_name_leads_to_its_declaration() {
    for (place, declaration) in [
        ("vars.cont¦ainer", "container:"),
        ("children.ser¦ver", "- id: server"),
        ("dependsOn: [ser¦ver]", "- id: server"),
        ("item.na¦me", "name: string | required=true"),
        ("  ti¦er: premium", "tier: string | enum=basic,premium default=basic"),
        ("shared.lab¦els", "labels:"),
        ("{a¦pp: site}", "app: string | required=true"),
        ("[]Ho¦st", "Host:"),
    ] {
        let scene = Scene::at(place);
        assert_eq!(lines(&scene, &scene.ask(navigation::definition)), [declaration], "{place}");
    }
    let scene = Scene::at("si¦ze: integer");
    let expected = [
        "- {name: Size, jsonPath: .spec.size}",
        "replicas: ${{ parent.spec.size }}",
        "spec: {size: 2}",
        "$assert: self.spec.size > 1",
    ];
    assert_eq!(lines(&scene, &scene.ask(|all, own, at| navigation::references(all, own, at, false))), expected);
}

fn renamed(scene: &Scene, name: &str) -> Result<String, String> {
    let changes = scene.ask(|all, own, at| rename::rename(all, own, at, name))?.changes.unwrap();
    Ok(scene.workspace.buffers().map(|it| edited(it, changes.get(&it.uri).map_or(&[], Vec::as_slice))).collect())
}

#[test]
fn a_rename_changes_every_mention_and_nothing_else() {
    let all: String = FILES.iter().map(|(_, text)| *text).collect();
    for (place, expected) in [
        ("vars.cont¦ainer", all.replace("container:", "other:").replace("vars.container", "vars.other")),
        (
            "id: ser¦ver",
            all.replace("id: server", "id: other").replace("[server]", "[other]").replace(".server", ".other"),
        ),
        ("parent.spec.si¦ze", all.replace("size", "other")),
        ("shared.lab¦els", all.replace("labels", "other")),
        ("params.a¦pp", all.replace("app:", "other:").replace("params.app", "params.other")),
        ("id: sett¦ings", all.replace("id: settings", "id: other")),
    ] {
        assert_eq!(renamed(&Scene::at(place), "other"), Ok(expected), "{place}");
    }
}

#[test]
fn a_rename_that_could_break_something_is_refused() {
    for (scene, name, why) in [
        (Scene::at("id: ser¦ver"), "routes", "used twice"),
        (Scene::at("si¦ze: integer"), "tier", "twice"),
        (Scene::at("si¦ze: integer"), "a b", "not a name"),
        (
            Scene::with("parent.spec.size }}", "parent.spec.si¦ze if parent.spec | first == 'a' }}"),
            "other",
            "whole map",
        ),
        (
            Scene::of(
                "test",
                &TEST.replace("optional: true", "when: item.name != ''").replace("{size: 2}", "{hosts: [{na¦me: a}]}"),
            ),
            "other",
            "the patch",
        ),
        (
            Scene::with("parent.spec.size }}", "parent.spec.si¦ze + (parent.spec | tojson | length) }}"),
            "other",
            "whole map",
        ),
        (
            Scene::with("parent.spec.size }}", "parent.spec.si¦ze + jsonpath(parent, '$.spec.size')[0] }}"),
            "other",
            "whole map",
        ),
        (Scene::with("parent.spec.size }}", "(parent.spec | default(dict(size=1))).si¦ze }}"), "other", "another map"),
        (
            Scene::of(
                "definition",
                &DEFINITION
                    .replace("id: server", "id: &a ser¦ver")
                    .replace("name: app", "name: a")
                    .replace("server: $", "a: *a\n          b: $"),
            ),
            "other",
            "alias",
        ),
        (Scene::at("repli¦cas: $"), "other", "only a var"),
        (
            Scene::with("children.server.metadata.name", "children.ser¦ver.kind ~ children[item.name].kind"),
            "other",
            "computed key",
        ),
        (
            Scene::with(
                "size: integer | default=2",
                "si¦ze: integer | default=2\n        $markers: validation=self.size>0",
            ),
            "other",
            "CEL",
        ),
        (
            Scene::of("definition", &DEFINITION.replace("id: server", "id: ser¦ver").replace("[server]", "[server")),
            "other",
            "not valid YAML",
        ),
    ] {
        let refusal = renamed(&scene, name).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[test]
fn signature_help_names_the_current_argument() {
    for (typed, parameter) in [
        ("| replace(¦", Some("old")),
        ("| replace('.', ¦", Some("new")),
        ("| replace('.', upper('a'¦", Some("text")),
        ("| replace('.¦', '-') }}", Some("old")),
        ("| replace('.', '-')¦ }}", None),
    ] {
        let help = Scene::with("| replace('.', '-') }}", typed).ask(arguments::signature_help);
        let current = help.map(|help| {
            let (Some(lsp::ActiveParameter::Int(index)), signature) = (help.active_parameter, &help.signatures[0])
            else {
                panic!()
            };
            let label = &signature.parameters.as_ref().unwrap()[index as usize].label;
            let lsp::ParameterInformationLabel::Tuple((start, end)) = *label else { panic!() };
            signature.label[start as usize..end as usize].to_owned()
        });
        assert_eq!(current.as_deref(), parameter, "{typed}");
    }
}

#[test]
fn the_outline_has_each_section_in_order() {
    fn names(symbols: &[lsp::DocumentSymbol]) -> String {
        let name = |it: &lsp::DocumentSymbol| {
            format!("{}({})", it.name, names(it.children.as_ref().unwrap())).replace("()", "")
        };
        symbols.iter().map(name).collect::<Vec<_>>().join(" ")
    }
    let symbols = Scene::at("¦vars:").ask(|workspace, buffer, _| outline::outline(workspace, buffer));
    let expected = "site(parent.crd.fields(image size tier hosts) parent.crd.types(Host) inputs(settings) vars(container) children(server routes))";
    assert_eq!(names(&symbols), expected);
}

#[test]
fn the_inside_of_an_expression_is_highlighted() {
    let scene = Scene::with("${{ parent.spec.image }}", "\"🚀${{ parent.spec | d('é') if 1 }}\"");
    let (mut position, mut found) = (lsp::Position::default(), vec![]);
    for token in scene.ask(|workspace, buffer, _| highlight::tokens(workspace, buffer)).into_iter().take(12) {
        position.character = token.delta_start + if token.delta_line == 0 { position.character } else { 0 };
        position.line += token.delta_line;
        let end = lsp::Position { character: position.character + token.length, ..position };
        let text = &scene.buffer().text()[scene.buffer().offset(position)..scene.buffer().offset(end)];
        found.extend(
            Some(highlight::LEGEND[token.token_type as usize])
                .filter(|it| *it != "operator")
                .map(|it| format!("{text} {it}")),
        );
    }
    let expected =
        "${{ keyword, parent variable, spec property, d function, 'é' string, if keyword, 1 number, }} keyword";
    assert_eq!(found.join(", "), expected);
}

fn published(scene: &Scene, board: &mut Board) -> Vec<lsp::PublishDiagnosticsParams> {
    board.edited.insert(scene.name.clone());
    let mut all = vec![];
    while !board.edited.is_empty() || !board.affected.is_empty() {
        all.extend(board.check_next(&scene.workspace));
    }
    all
}

#[test]
fn a_quick_fix_corrects_just_the_word() {
    for (old, new) in [
        ("item.name", "item.nmae"),
        ("'premium'", "'premuim'"),
        ("dependsOn: [server]", "dependOn: [server]"),
        ("| replace", "| replce"),
    ] {
        let (scene, mut board) = (Scene::with(old, new), Board::default());
        let range = published(&scene, &mut board)[0].diagnostics[0].range;
        let changes = fixes::offer(&scene.workspace, scene.buffer(), board.shown_at(scene.buffer(), range))
            .remove(0)
            .edit
            .unwrap()
            .changes
            .unwrap();
        assert_eq!(edited(scene.buffer(), &changes[&scene.buffer().uri]), DEFINITION);
    }
}

#[test]
fn a_quick_fix_writes_the_word_as_its_place_needs_it() {
    let text = DEFINITION.replace(
        "enum=basic,premium default=basic",
        "enum=off,premium default=off\n        my-key: string | default=a",
    );
    for (name, old, new, fixed) in
        [("definition", "spec.image", "spec.mykey", "spec['my-key']"), ("sample", "premium", "of", "tier: \"off\"")]
    {
        let mut scene = Scene::of("definition", &text);
        let own = scene.workspace.get(&format!("/nowhere/{name}.yaml")).unwrap();
        let (uri, wrong) = (own.uri.clone(), own.text().replace(old, new));
        scene.name = scene.workspace.put(uri, 3, &wrong);
        let (mut board, buffer) = (Board::default(), scene.buffer());
        let range = published(&scene, &mut board)[0].diagnostics[0].range;
        let changes = fixes::offer(&scene.workspace, buffer, board.shown_at(buffer, range))
            .remove(0)
            .edit
            .unwrap()
            .changes
            .unwrap();
        assert!(edited(buffer, &changes[&buffer.uri]).contains(fixed), "{changes:?}");
    }
}

#[test]
fn an_edit_shows_in_the_files_that_depend_on_it() {
    let with_findings = |scene: Scene| {
        let all = published(&scene, &mut Board::default()).into_iter().filter(|it| !it.diagnostics.is_empty());
        all.map(|it| it.uri.0.replace("file:///nowhere/", "")).collect::<Vec<_>>()
    };
    assert_eq!(with_findings(Scene::with("    labels:\n      params", "    tags:\n      params")), ["definition.yaml"]);
    assert_eq!(with_findings(Scene::with("basic,premium", "basic,gold")), ["definition.yaml", "sample.yaml"]);
    for foreign in ["a: [\n{{ b", "kind: Test\nname: smoke"] {
        assert_eq!(published(&Scene::of("other", foreign), &mut Board::default()), []);
    }
}

#[test]
fn positions_count_as_the_editor_does() {
    let text = format!(
        "\u{feff}{}",
        DEFINITION.replace("${{ parent.spec.image }}", "🚀é${{ parent.spec.imgae }}").replace('\n', "\r\n")
    );
    let scene = Scene::of("definition", &text.replacen("apiVersion", "apiVersoin: a\r\napiVersion", 1));
    let found = published(&scene, &mut Board::default()).remove(0).diagnostics;
    let ranges: Vec<_> =
        found.iter().map(|it| (it.range.start.line, it.range.start.character, it.range.end.character)).collect();
    assert_eq!(ranges, [(0, 1, 11), (26, 32, 37)]);
    let buffer = scene.buffer();
    assert!(buffer.text().char_indices().all(|(offset, _)| buffer.offset(buffer.position(offset)) == offset));
    assert_eq!(buffer.offset(lsp::Position { line: 0, character: u32::MAX }), buffer.text().find('\n').unwrap());
}
