//! Compares the walker with a recursive reference implementation, on mock graphs.

use super::*;
use crate::model::testing::create_seeded_config;
use proptest::prelude::*;
use std::collections::HashMap;
use std::ffi::CString;

#[derive(Clone, Debug)]
enum Node {
    /// Each member is a hard link to a node, or `None` for a soft link.
    Group(Vec<Option<usize>>),
    Dataset,
    Damaged,
}

struct MockGraph {
    nodes: Vec<Node>,
    read_counts: Vec<usize>,
    /// Bit `n` is set if node `n` is stored in the object table.
    stored_mask: u16,
}

fn to_identity(node: usize) -> ObjectIdentity {
    // Nodes alternate between two files that use the same tokens.
    ObjectIdentity { file_number: node as u64 % 2, token: (node as u128 / 2).to_le_bytes() }
}

fn to_node_index(identity: ObjectIdentity) -> usize {
    u128::from_le_bytes(identity.token) as usize * 2 + identity.file_number as usize
}

impl Graph for MockGraph {
    type Group = usize;
    type Link = Option<usize>;
    type Info = bool;

    fn is_group(info: &bool) -> bool {
        *info
    }

    fn list_links(&mut self, group: &mut usize, links: &mut LinkStack<Self::Link>) -> Result<()> {
        let Node::Group(members) = &self.nodes[*group] else { panic!("node {group} is not a group") };
        for (index, &member) in members.iter().enumerate() {
            links.push(&CString::new(format!("m{index}")).unwrap(), member)?;
        }
        Ok(())
    }

    fn get_link_target(&self, _: &usize, link: &Self::Link) -> Option<ObjectIdentity> {
        link.map(to_identity)
    }

    fn read_object_info(
        &mut self,
        _: &mut usize,
        links: &LinkStack<Self::Link>,
        pending: Range<usize>,
        is_in_visited_set: bool,
    ) -> Result<(ObjectIdentity, bool)> {
        let node = links.get_link(pending.start).unwrap();
        if let Node::Damaged = self.nodes[node] {
            return Err(crate::model::ErrorKind::Unreadable.into());
        }
        self.read_counts[node] += usize::from(!is_in_visited_set);
        Ok((to_identity(node), matches!(self.nodes[node], Node::Group(_))))
    }

    fn should_store_object(&self, identity: ObjectIdentity, _: &bool) -> bool {
        self.stored_mask >> to_node_index(identity) & 1 == 1
    }

    fn open_group(&mut self, _: &mut usize, _: &CStr, identity: ObjectIdentity) -> Result<usize> {
        Ok(to_node_index(identity))
    }
}

fn format_path(path: ObjectPath) -> String {
    String::from_utf8(path.as_bytes().to_vec()).unwrap()
}

impl Visitor<MockGraph> for Vec<String> {
    fn visit_object(&mut self, visit: Visit<MockGraph>, object: VisitedObject<bool>) -> Result<()> {
        let first_path = (!object.is_new).then(|| object.first_path.map_or("?".to_owned(), format_path));
        self.push(format!("{} {first_path:?}", format_path(visit.path)));
        Ok(())
    }

    fn visit_link(&mut self, visit: Visit<MockGraph>, _: &Option<usize>) -> Result<()> {
        self.push(format!("{} soft", format_path(visit.path)));
        Ok(())
    }

    fn handle_error(&mut self, path: ObjectPath, _: DamagedPart, error: Error) -> Error {
        self.push(format!("{} unreadable", format_path(path)));
        error
    }
}

/// Appends the expected log lines for the members of `node` to `log`.
fn traverse_recursively(
    nodes: &[Node],
    node: usize,
    prefix: &str,
    first_paths: &mut HashMap<usize, String>,
    log: &mut Vec<String>,
) {
    let Node::Group(members) = &nodes[node] else { return };
    for (index, member) in members.iter().enumerate() {
        let path = format!("{prefix}m{index}");
        match *member {
            None => log.push(format!("{path} soft")),
            Some(child) if matches!(nodes[child], Node::Damaged) => log.push(format!("{path} unreadable")),
            Some(child) if first_paths.contains_key(&child) => {
                log.push(format!("{path} {:?}", first_paths.get(&child)))
            }
            Some(child) => {
                log.push(format!("{path} None"));
                first_paths.insert(child, path.clone());
                traverse_recursively(nodes, child, &format!("{path}/"), first_paths, log);
            }
        }
    }
}

fn generate_graphs() -> impl Strategy<Value = Vec<Node>> {
    const NODE_COUNT: usize = 14;
    let generate_group =
        || prop::collection::vec(prop::option::weighted(0.9, 0..NODE_COUNT), 0..5).prop_map(Node::Group);
    let node = prop_oneof![8 => generate_group(), 3 => Just(Node::Dataset), 1 => Just(Node::Damaged)];
    (generate_group(), prop::collection::vec(node, NODE_COUNT - 1))
        .prop_map(|(root, rest)| [vec![root], rest].concat())
}

proptest! {
    #![proptest_config(create_seeded_config(512))]
    #[test]
    fn matches_recursive_traversal(
        nodes in generate_graphs(),
        stored_mask in prop_oneof![Just(u16::MAX), any::<u16>()],
        (name, prefix) in prop::sample::select(vec![("/", "/"), ("/a", "/a/"), ("/a/", "/a/"), ("a", "")]),
    ) {
        let mut expected = Vec::new();
        traverse_recursively(&nodes, 0, prefix, &mut HashMap::from([(0, name.to_owned())]), &mut expected);

        let mut graph = MockGraph { read_counts: vec![0; nodes.len()], nodes, stored_mask };
        let mut actual = Vec::new();
        let start = WalkStart { name: &CString::new(name).unwrap(), group: 0, identity: to_identity(0), info: true };
        let result = Walker::default().run(&mut graph, start, true, &mut actual);

        prop_assert_eq!((result, actual.len()), (Ok(()), expected.len()));
        for (actual, expected) in actual.iter().zip(&expected) {
            // The first path of an object that is not in the object table is logged as "?".
            let line_prefix = actual.strip_suffix("?\")").filter(|_| stored_mask != u16::MAX);
            prop_assert!(line_prefix.map_or(actual == expected, |start| expected.starts_with(start)), "{actual}");
        }
        prop_assert!(graph.read_counts.iter().all(|&count| count <= 1), "an object header was read more than once");
    }
}
