//! Tests pairing on in-memory graphs, against a brute-force search of all reachable pairs of groups.

use super::*;
use crate::model::testing::create_seeded_config;
use proptest::prelude::*;
use std::collections::{BTreeMap, HashSet};
use std::ffi::CString;

/// A group's value, and its links by name. A link is the index of its target and, if it is soft, its hash.
type Group = (u8, BTreeMap<&'static str, (u32, Option<u64>)>);

struct MockFiles {
    files: [Vec<Group>; 2],
    visited_paths: Vec<String>,
    differing_paths: Vec<String>,
    reported_pairs: HashSet<[u32; 2]>,
}

impl FilePair for MockFiles {
    type Link = (u32, Option<u64>);
    type Target = (u32, Option<u64>);

    fn get_target_info(&(group_index, hash): &Self::Target) -> TargetInfo {
        TargetInfo { object: Some(group_index), is_group: true, link_hash: hash.map(LinkHash) }
    }

    fn is_same_object(&self, _: [&Self::Target; 2]) -> bool {
        false
    }

    fn list_links(
        &mut self,
        side: usize,
        group: &mut Self::Target,
        _: ObjectPath,
        links: &mut LinkStack<Self::Link>,
    ) -> Result<()> {
        let members = &self.files[side][group.0 as usize].1;
        Ok(members.iter().try_for_each(|(name, link)| links.push(&CString::new(*name).unwrap(), *link))?)
    }

    fn resolve_link(
        &mut self,
        _: usize,
        _: &mut Self::Target,
        _: ObjectPath,
        links: &LinkStack<Self::Link>,
        pending: Range<usize>,
    ) -> Result<Option<Self::Target>> {
        Ok(Some(*links.get_link(pending.start)))
    }

    fn visit_row(&mut self, row: Row<Self::Target>) -> Result<bool> {
        let path = String::from_utf8(row.relative_path.to_vec()).unwrap();
        let is_different =
            zip_options(row.targets).map(|targets| targets.map(|target| target.0)).is_none_or(|pair| {
                self.files[0][pair[0] as usize].0 != self.files[1][pair[1] as usize].0
                    && self.reported_pairs.insert(pair)
            });
        self.differing_paths.extend(is_different.then(|| path.clone()));
        self.visited_paths.push(path);
        Ok(is_different)
    }

    fn needs_repeated_rows(&self) -> bool {
        !self.differing_paths.is_empty()
    }
}

fn run_pairing(
    files: [Vec<Group>; 2],
    excluded_paths: &[&str],
    follows_links: bool,
    uses_inference: bool,
) -> MockFiles {
    let exclusions = &mut Exclusions::default();
    excluded_paths.iter().for_each(|path| exclusions.object_paths.insert(path.as_bytes()));
    let tolerances = &ToleranceRules::default();
    let mut mock = MockFiles {
        files,
        visited_paths: Vec::new(),
        differing_paths: Vec::new(),
        reported_pairs: HashSet::new(),
    };
    let mut pairing = Pairing::new(PairingRules {
        exclusions,
        tolerances,
        follows_links,
        searches_unlisted_groups: true,
        uses_inference,
    });
    pairing.traverse_files(&mut mock, [(0, None); 2], [b"/"; 2], RowRole::Listed).unwrap();
    mock
}

/// The oracle: whether any path that is not excluded exists in only one file, or resolves to different values.
fn has_difference(files: &[Vec<Group>; 2], excluded_paths: &[&str]) -> bool {
    let mut visited = HashSet::new();
    let mut pending = vec![([0, 0], Some(String::new()))];
    while let Some((pair, path)) = pending.pop() {
        let [first, second] = [0, 1].map(|side| &files[side][pair[side] as usize]);
        if first.0 != second.0 {
            return true;
        }
        for name in first.1.keys().chain(second.1.keys()) {
            // Every excluded path is shorter than 9 bytes, so longer paths need not be tracked.
            let path = path.as_ref().map(|path| format!("{path}/{name}")).filter(|path| path.len() < 9);
            if path.as_ref().is_some_and(|path| excluded_paths.contains(&path.as_str())) {
                continue;
            }
            let (Some(first_link), Some(second_link)) = (first.1.get(name), second.1.get(name)) else {
                return true;
            };
            let targets = [first_link.0, second_link.0];
            pending.extend(visited.insert((targets, path.clone())).then_some((targets, path)));
        }
    }
    false
}

/// Generates two files that differ in at most one value and two links.
fn generate_files() -> impl Strategy<Value = [Vec<Group>; 2]> {
    const GROUP_COUNT: u32 = 7;
    let generate_link = || (0..GROUP_COUNT, prop::option::of(0..2u64));
    let generate_name = || prop::sample::select(vec!["a", "a.b", "c"]);
    let group = (0..5u8, prop::collection::btree_map(generate_name(), generate_link(), 2..=3))
        .prop_map(|(value, links)| (value / 4, links));
    let link_changes =
        prop::collection::vec((0..GROUP_COUNT as usize, generate_name(), generate_link()), 0..3);
    let changed_group = prop::option::weighted(0.3, 0..GROUP_COUNT as usize);
    (prop::collection::vec(group, GROUP_COUNT as usize), link_changes, changed_group).prop_map(
        |(first, link_changes, changed_group)| {
            let mut second = first.clone();
            link_changes.into_iter().for_each(|(index, name, link)| second[index].1.extend([(name, link)]));
            changed_group.into_iter().for_each(|index| second[index].0 = 9);
            [first, second]
        },
    )
}

proptest! {
    #![proptest_config(create_seeded_config(2000))]
    #[test]
    fn finds_a_difference_if_and_only_if_one_exists(
        files in generate_files(),
        excluded_paths in prop::sample::subsequence(vec!["/a", "/c/a", "/a.b/c", "/c/c/a"], 0..3),
        uses_inference: bool,
    ) {
        let expected = has_difference(&files, &excluded_paths);
        let result = run_pairing(files.clone(), &excluded_paths, true, uses_inference);
        prop_assert_eq!(!result.differing_paths.is_empty(), expected);

        // With only hard links, a second link to a group also differs from a copy of it.
        let mut hard_linked = files;
        hard_linked.iter_mut().flatten().flat_map(|group| group.1.values_mut()).for_each(|link| link.1 = None);
        prop_assert!(
            !expected || !run_pairing(hard_linked, &excluded_paths, false, uses_inference).differing_paths.is_empty()
        );
    }
}

fn build_group(value: u8, links: &[(&'static str, u32)]) -> Group {
    (value, links.iter().map(|&(name, target)| (name, (target, None))).collect())
}

#[test]
fn pairs_a_name_that_sorts_before_a_slash() {
    let build_file = |members, value| {
        vec![
            build_group(0, &[("a", 1), ("a.b", 2)]),
            build_group(0, members),
            build_group(value, &[]),
            build_group(0, &[]),
        ]
    };
    let result = run_pairing([build_file(&[("x", 3)], 1), build_file(&[], 2)], &[], false, true);
    assert_eq!(result.visited_paths, ["/", "/a", "/a/x", "/a.b"]);
    assert_eq!(result.differing_paths, ["/a/x", "/a.b"]);
}

#[test]
fn cyclic_graphs_report_the_shallowest_difference_in_linear_time() {
    const GROUP_COUNT: u32 = 1000;
    let build_graph = |z_target, get_value: fn(u32) -> u8| {
        let build_node = |index: u32| {
            build_group(
                get_value(index),
                &[("l", 1 + index % GROUP_COUNT), ("r", 1 + index * 7 % GROUP_COUNT)],
            )
        };
        [build_group(0, &[("a", 1), ("z", z_target)])]
            .into_iter()
            .chain((1..=GROUP_COUNT).map(build_node))
            .collect()
    };
    let [distinct, constant]: [fn(u32) -> u8; 2] = [|index| (index / 4) as u8, |_| 0];
    let result = run_pairing([build_graph(4, distinct), build_graph(5, distinct)], &[], false, true);
    assert_eq!(result.differing_paths, ["/z/r"]);
    let result = run_pairing([build_graph(4, constant), build_graph(5, constant)], &[], false, true);
    let row_count = result.visited_paths.len();
    assert!(result.differing_paths.is_empty() && row_count < 5 * GROUP_COUNT as usize, "{row_count}");
}
