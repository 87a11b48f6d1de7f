//! Checks that no module of `src/` imports from a higher layer, and that there are no import cycles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const LAYERS: [&str; 6] = ["capi", "tools", "upstream", "hdf5", "host", "model"];

/// The path of a module or an item below the crate's root, such as `model::error`.
type ModulePath = Vec<String>;
type ImportGraph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

fn read_modules(directory: &Path, parent: &[String], modules: &mut BTreeMap<ModulePath, String>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().display().to_string();
        let module =
            if name == "mod" || name == "lib" { parent.to_vec() } else { [parent, &[name]].concat() };
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            modules.insert(module, fs::read_to_string(path).unwrap());
        }
    }
}

/// Returns the paths that occur in `source`, outside comments and tests. rustfmt keeps imports free of
/// nested braces.
fn list_paths(source: &str) -> Vec<ModulePath> {
    let code = source.split("#[cfg(test)]").next().unwrap();
    let code = String::from_iter(code.lines().flat_map(|line| [line.split("//").next().unwrap(), "\n"]));
    let mut paths = Vec::new();
    let mut fragments = code.split("::{").peekable();
    while let Some(fragment) = fragments.next() {
        let tokens = fragment.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        paths.extend(tokens.filter(|token| token.contains("::")).map(String::from));
        let prefix = fragment.rsplit(char::is_whitespace).next().unwrap();
        let names = fragments.peek().into_iter().flat_map(|next| next.split('}').next().unwrap().split(','));
        paths.extend(names.map(|name| format!("{prefix}::{}", name.trim())));
    }
    paths.iter().map(|path| path.split("::").map(String::from).collect()).collect()
}

/// Maps each module to the modules that it imports from.
fn build_import_graph(modules: &BTreeMap<ModulePath, String>) -> ImportGraph {
    let resolve_module = |module: &ModulePath, path: ModulePath| {
        let super_count = path.iter().take_while(|name| *name == "super").count();
        let mut absolute = match path[0].as_str() {
            "crate" => path[1..].to_vec(),
            _ => [&module[..module.len() - super_count], &path[super_count..]].concat(),
        };
        while !modules.contains_key(&absolute) {
            absolute.pop()?;
        }
        // A file of only declarations and re-exports depends on nothing itself.
        (absolute != *module && modules[&absolute].contains("fn ")).then_some(absolute)
    };
    let list_imports = |module, source| {
        list_paths(source).into_iter().filter_map(|path| resolve_module(module, path)).collect()
    };
    modules.iter().map(|(module, source)| (module.clone(), list_imports(module, source))).collect()
}

/// Removes all modules but those on a cycle, or between two cycles.
fn retain_cycles(mut graph: ImportGraph) -> ImportGraph {
    loop {
        let previous_graph = graph.clone();
        graph.retain(|module, imports| {
            imports.iter().any(|other| previous_graph.contains_key(other))
                && previous_graph.values().any(|imports| imports.contains(module))
        });
        if graph.len() == previous_graph.len() {
            return graph;
        }
    }
}

fn read_source_tree() -> BTreeMap<ModulePath, String> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut modules);
    modules
}

#[test]
fn detects_an_import_cycle() {
    let sources = [("a", "use super::{b, c}; fn f"), ("b", "fn g() { crate::a::f() }"), ("c", "fn h")];
    let modules = sources.map(|(name, source)| (vec![name.to_owned()], source.to_owned())).into();
    assert_eq!(Vec::from_iter(retain_cycles(build_import_graph(&modules)).into_keys()), [["a"], ["b"]]);
}

#[test]
fn modules_have_no_import_cycles() {
    let cycles = retain_cycles(build_import_graph(&read_source_tree()));
    assert!(cycles.is_empty(), "{:?}", Vec::from_iter(cycles.keys().map(|module| module.join("::"))));
}

#[test]
fn no_module_imports_from_a_higher_layer() {
    for (module, source) in read_source_tree().iter().filter(|(module, _)| !module.is_empty()) {
        let layer_index =
            LAYERS.iter().position(|layer| *layer == module[0]).expect("each file belongs to one of LAYERS");
        for path in list_paths(source).iter().filter(|path| path[0] == "crate") {
            assert!(!LAYERS[..layer_index].contains(&path[1].as_str()), "{module:?} imports {path:?}");
        }
    }
}
