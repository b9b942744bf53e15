//! In each fixture, `¦` is the cursor.

mod completion;
mod cuts;
mod features;

use gen_lsp_types as lsp;

use super::{buffer::Buffer, workspace::Workspace};

const DEFINITION: &str = r#"apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: site
spec:
  libraries: [shared]
  parent:
    apiVersion: example.com/v1
    kind: Site
    crd:
      fields:
        image: string | required=true description="What to run"
        size: integer | default=2
        tier: string | enum=basic,premium default=basic
        hosts: "[]Host | default=[]"
      types:
        Host:
          name: string | required=true
      columns:
        - {name: Size, jsonPath: .spec.size}
  inputs:
    - {id: settings, apiVersion: v1, kind: ConfigMap, name: settings}
  vars:
    container:
      name: app
      image: ${{ parent.spec.image }}
  children:
    - id: server
      ignore: [$.spec.replicas]
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          replicas: ${{ parent.spec.size }}
          selector:
            matchLabels: {$use: shared.labels, $with: {app: site}}
          template:
            spec:
              containers:
                - ${{ vars.container }}
    - id: routes
      when: parent.spec.tier == 'premium'
      dependsOn: [server]
      forEach: parent.spec.hosts
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${{ item.name | replace('.', '-') }}
        data:
          server: ${{ children.server.metadata.name }}
"#;

const LIBRARY: &str = "apiVersion: evenkeel.dev/v1alpha1
kind: Library
metadata:
  name: shared
spec:
  templates:
    labels:
      params:
        app: string | required=true
      template:
        name: ${{ params.app }}
";

const SAMPLE: &str = "apiVersion: example.com/v1
kind: Site
metadata:
  name: shop
spec:
  image: nginx
  tier: premium
  hosts: [{name: a.example}, {name: b.example}]
";

const TEST: &str = "apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - edit: [{patch: {children: {routes: {dependsOn: [server], optional: true}}}}]
      expect:
        - apiVersion: example.com/v1
          kind: Site
          metadata: {name: shop}
          spec: {size: 2}
          $assert: self.spec.size > 1
";

const FILES: [(&str, &str); 4] = [("definition", DEFINITION), ("library", LIBRARY), ("sample", SAMPLE), ("test", TEST)];

fn uri(name: &str) -> lsp::Uri {
    format!("file:///nowhere/{name}.yaml").into()
}

struct Scene {
    workspace: Workspace,
    name: String,
    offset: usize,
}

impl Scene {
    /// The files above, with `old` replaced in the first that has it.
    fn with(old: &str, new: &str) -> Self {
        let position = FILES.iter().position(|(_, text)| text.contains(old)).expect(old);
        Self::of(FILES[position].0, &FILES[position].1.replacen(old, new, 1))
    }

    /// The same, where all that is new is the cursor.
    fn at(marked: &str) -> Self {
        Self::with(&marked.replace('¦', ""), marked)
    }

    fn of(name: &str, marked: &str) -> Self {
        let mut workspace = Workspace::default();
        FILES.iter().for_each(|(name, text)| _ = workspace.put(uri(name), 1, text));
        workspace.put(uri(name), 2, &marked.replace('¦', ""));
        Self { workspace, name: format!("/nowhere/{name}.yaml"), offset: marked.find('¦').unwrap_or(0) }
    }

    fn buffer(&self) -> &Buffer {
        self.workspace.get(&self.name).unwrap()
    }

    fn ask<T>(&self, feature: impl FnOnce(&Workspace, &Buffer, usize) -> T) -> T {
        feature(&self.workspace, self.buffer(), self.offset)
    }
}

fn edited(buffer: &Buffer, edits: &[lsp::TextEdit]) -> String {
    let mut text = buffer.text().to_owned();
    for edit in edits.iter().rev() {
        text.replace_range(buffer.offset(edit.range.start)..buffer.offset(edit.range.end), &edit.new_text);
    }
    text
}
