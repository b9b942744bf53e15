//! Imports run one way, at every level of the source tree.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{UseTree, visit::Visit};

use crate::support::repository;

type Steps = Vec<String>;

/// Every path that a file names, with the braces of `use` multiplied out. Tests may import anything.
#[derive(Default)]
struct Paths(Vec<Steps>);

impl Paths {
    fn add(&mut self, start: &[String], tree: &UseTree) {
        let with = |step: &syn::Ident| [start, &[step.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add(&with(&path.ident), &path.tree),
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                self.0.push(with(ident))
            }
            UseTree::Glob(_) => self.0.push(start.to_vec()),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.add(start, item)),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_use_tree(&mut self, tree: &UseTree) {
        self.add(&[], tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|step| step.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

fn read_modules(directory: &Path, module: &[String], found: &mut BTreeMap<Steps, Paths>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if ["mod", "lib"].contains(&name.as_str()) { vec![] } else { vec![name.clone()] };
        if path.is_dir() && name != "tests" {
            read_modules(&path, &[module, &own].concat(), found);
        } else if name != "tests" && path.extension().is_some_and(|extension| extension == "rs") {
            let file = syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap();
            found.entry([module, &own].concat()).or_default().visit_file(&file);
        }
    }
}

/// The two siblings that hold the file and what it names, if they differ.
fn import(modules: &BTreeMap<Steps, Paths>, from: &[String], path: &[String]) -> Option<(String, String)> {
    let to = match path.iter().take_while(|step| *step == "super").count() {
        0 => path.strip_prefix(&["crate".to_owned()])?.to_vec(),
        up => [&from[..from.len() - up], &path[up..]].concat(),
    };
    let shared = from.iter().zip(&to).position(|(one, other)| one != other)?;
    let (folder, name) = (&to[..shared], &to[shared]);
    // A name from the folder's own `mod.rs` counts as the file that it comes from.
    let is_sibling = |step: &&String| modules.contains_key(&[folder, &[step.to_string()]].concat());
    let exported = || modules[folder].0.iter().filter(|path| path.last() == Some(name)).flatten().find(is_sibling);
    let sibling = Some(name).filter(is_sibling).or_else(exported).filter(|sibling| **sibling != from[shared])?;
    Some((from[..=shared].join("::"), [folder, std::slice::from_ref(sibling)].concat().join("::")))
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut modules = BTreeMap::new();
    read_modules(&repository("src"), &[], &mut modules);
    let named = modules.iter().flat_map(|(from, paths)| paths.0.iter().map(move |path| (from, path)));
    let mut imports: BTreeSet<_> = named.filter_map(|(from, path)| import(&modules, from, path)).collect();
    assert!(imports.contains(&("plan::remove".into(), "plan::compare".into())), "the imports are not being read");
    // An import is in no circle if nothing leads to it, or it leads to nothing.
    let mut before = BTreeSet::new();
    while before != imports {
        before = imports.clone();
        imports.retain(|(from, to)| before.iter().any(|one| one.1 == *from) && before.iter().any(|one| one.0 == *to));
    }
    assert_eq!(imports, BTreeSet::new());
}
