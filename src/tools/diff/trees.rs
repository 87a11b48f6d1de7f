//! h5diff's two files: lists their groups, resolves links and references, and assigns an ID to each object.

use crate::hdf5::file::numbering::FileNumbers;
use crate::hdf5::object::header::ObjectHeader;
use crate::hdf5::object::location::{Handle, LinkValue, Location};
use crate::hdf5::object::reference::Reference;
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::suppress_error_output;
use crate::hdf5::sys::{self, H5L_info2_t, H5O_type_t};
use crate::hdf5::traverse::graph::{FileGraph, OpenGroup, ReadOptions};
use crate::model::diff::pairing::TargetInfo;
use crate::model::traverse::links::LinkStack;
use crate::model::traverse::objects::{FileNumber, ObjectId, ObjectIdentity, ObjectTable, Token};
use crate::model::traverse::walker::Graph;
use crate::model::{Error, ErrorKind, Result};
use crate::tools::traverse::links::{SymbolicLink, get_link_trav_type};
use std::ffi::{CStr, c_int};
use std::ops::Range;

/// The object or the unresolved link at a path.
pub struct LinkTarget {
    pub info: TargetInfo,
    /// An `h5trav_type_t`.
    pub target_type: c_int,
    pub handle: TargetHandle,
}

pub enum TargetHandle {
    Open(OpenGroup),
    /// An object that is opened on demand. `file_location` is any open object in the same file.
    Closed {
        file_location: Location,
        file: FileNumber,
        token: Token,
    },
    Link {
        info: H5L_info2_t,
        value: LinkValue,
        is_dangling: bool,
    },
}

impl LinkTarget {
    fn ensure_open(&mut self) -> Result<&mut OpenGroup> {
        if let TargetHandle::Closed { file_location, file, token } = self.handle {
            self.handle = TargetHandle::Open(OpenGroup::new(
                file_location.open_by_token(token)?,
                Connector::Native,
                file,
            ));
        }
        let TargetHandle::Open(object) = &mut self.handle else {
            panic!("only an object can be opened, not an unresolved link")
        };
        Ok(object)
    }

    pub fn open_object(&mut self) -> Result<Location> {
        Ok(self.ensure_open()?.location)
    }
}

pub struct FileTree {
    pub file: Location,
    pub graph: FileGraph,
    connector: Connector,
    main_file_number: FileNumber,
    objects: ObjectTable<H5O_type_t>,
    /// One table per side, because the two files can be revisions of one file with the same name.
    file_numbers: FileNumbers,
}

pub struct FileTrees {
    pub sides: [FileTree; 2],
    follows_links: bool,
    /// The number of objects that have an ID, in both files.
    pub object_count: u64,
}

impl FileTrees {
    pub fn new(files: [Location; 2], read_options: ReadOptions, follows_links: bool) -> Result<Self> {
        let create_tree = |file: Location| -> Result<FileTree> {
            // The fallback value is never used: if the root group is unreadable, no other object is read.
            let main_file_number =
                suppress_error_output(|| file.get_info(sys::H5O_INFO_BASIC)).map_or(0, |root| root.fileno);
            Ok(FileTree {
                file,
                graph: FileGraph::new(file, main_file_number, read_options.clone()),
                connector: Connector::from_location(file),
                main_file_number,
                objects: ObjectTable::default(),
                file_numbers: FileNumbers::with_root_file(file, main_file_number)?,
            })
        };
        Ok(Self { sides: [create_tree(files[0])?, create_tree(files[1])?], follows_links, object_count: 0 })
    }

    /// Whether both IDs in `pair` identify the same object. As in upstream, this is detected only in the two
    /// files named on the command line.
    pub fn is_same_object(&self, pair: [ObjectId; 2]) -> bool {
        let [first, second] = [0, 1].map(|side| self.sides[side].objects.get(pair[side]).0);
        first == second && self.sides.iter().any(|tree| tree.main_file_number == first.file_number)
    }

    pub fn get_identity(&self, side: usize, object: ObjectId) -> ObjectIdentity {
        self.sides[side].objects.get(object).0
    }

    /// Whether `object` is in the file named on the command line, and not behind an external link.
    pub fn is_in_main_file(&self, side: usize, object: ObjectId) -> bool {
        self.get_identity(side, object).file_number == self.sides[side].main_file_number
    }

    /// Assigns an ID to the object `identity` if it has none, and returns it as a target. `file_location` is
    /// an open object with the same libhdf5 file number.
    fn register_object(
        &mut self,
        side: usize,
        identity: ObjectIdentity,
        object_type: H5O_type_t,
        handle: Option<Handle>,
        file_location: Location,
    ) -> Result<LinkTarget> {
        let tree = &mut self.sides[side];
        if let Some(handle) = &handle {
            tree.file_numbers.register_file(**handle, identity.file_number)?;
        }
        let stable_identity = tree.file_numbers.get_canonical_identity(identity);
        let existing_id = tree.objects.find(stable_identity);
        self.object_count += u64::from(existing_id.is_none());
        let object =
            Some(existing_id.map_or_else(|| tree.objects.insert(stable_identity, object_type, 0, c""), Ok)?);
        let target_handle = handle.map_or(
            TargetHandle::Closed { file_location, file: identity.file_number, token: identity.token },
            |handle| TargetHandle::Open(OpenGroup::new(handle, tree.connector, identity.file_number)),
        );
        Ok(LinkTarget {
            info: TargetInfo { object, is_group: object_type == sys::H5O_TYPE_GROUP, link_hash: None },
            target_type: object_type,
            handle: target_handle,
        })
    }

    /// Assigns an ID to the open object `handle` if it has none, and returns it as a target.
    pub fn register_open_object(&mut self, side: usize, handle: Handle) -> Result<LinkTarget> {
        let location = *handle;
        let info = handle.get_info(sys::H5O_INFO_BASIC)?;
        self.register_object(
            side,
            self.sides[side].connector.get_identity(location, &info),
            info.type_,
            Some(handle),
            location,
        )
    }

    /// Returns the target of `reference`, or `None` if it is broken. `container` is the dataset or attribute
    /// that stores the reference, and `file_number` is libhdf5's number for its file.
    pub fn resolve_reference(
        &mut self,
        side: usize,
        reference: &Reference,
        container: Location,
        file_number: FileNumber,
    ) -> Result<Option<LinkTarget>> {
        let tree = &self.sides[side];
        let identity = reference
            .to_token()
            .filter(|_| tree.connector == Connector::Native)
            .map(|token| ObjectIdentity { file_number, token });
        if let Some((identity, id)) = identity.and_then(|object| {
            Some((object, tree.objects.find(tree.file_numbers.get_canonical_identity(object))?))
        }) {
            return self.register_object(side, identity, tree.objects.get(id).1, None, container).map(Some);
        }
        reference.open_if_valid(container)?.map(|target| self.register_open_object(side, target)).transpose()
    }

    /// Opens `object` by its ID.
    pub fn reopen_object(&mut self, side: usize, object: ObjectId) -> Result<LinkTarget> {
        let tree = &self.sides[side];
        self.register_open_object(side, tree.file_numbers.open_object(tree.objects.get(object).0)?)
    }

    /// Returns the target of `path`, a start path from the command line.
    pub fn resolve_start_path(&mut self, side: usize, path: &CStr) -> Result<LinkTarget> {
        let FileTree { file, connector, main_file_number, .. } = self.sides[side];
        if path != c"/"
            && let link = file.get_link_info(path)?
            && link.type_ != sys::H5L_TYPE_HARD
        {
            return self.resolve_symbolic_link(
                side,
                &OpenGroup::from_borrowed(file, connector, main_file_number),
                path,
                link,
            );
        }
        self.register_open_object(side, file.open_object(path)?)
    }

    pub fn list_links(
        &mut self,
        side: usize,
        group: &mut LinkTarget,
        links: &mut LinkStack<H5L_info2_t>,
    ) -> Result<()> {
        let tree = &mut self.sides[side];
        if let TargetHandle::Closed { file, token, .. } = group.handle
            && file == tree.main_file_number
        {
            let handle = tree.graph.open_by_token(tree.file, token, [].into_iter())?;
            group.handle = TargetHandle::Open(OpenGroup::new(handle, tree.connector, file));
        }
        tree.graph.list_links(group.ensure_open()?, links)
    }

    /// Appends to `links` the links of `group`, which is in the file named on the command line.
    pub fn list_main_file_links(
        &mut self,
        side: usize,
        group: Handle,
        links: &mut LinkStack<H5L_info2_t>,
    ) -> Result<()> {
        let tree = &mut self.sides[side];
        tree.graph.list_links(&mut OpenGroup::new(group, tree.connector, tree.main_file_number), links)
    }

    /// Returns the token of the object at `path`, or `None` if it is behind an external link.
    pub fn find_main_file_token(&self, side: usize, path: &CStr) -> Result<Option<Token>> {
        let info = self.sides[side].file.get_info_by_name(path, sys::H5O_INFO_BASIC)?;
        Ok((info.fileno == self.sides[side].main_file_number).then_some(info.token.__data))
    }

    /// Assigns IDs to two objects of the files named on the command line. The traversal then need not open them.
    pub fn register_pair(&mut self, tokens: [Token; 2], object_type: H5O_type_t) -> Result<[ObjectId; 2]> {
        let mut register = |side: usize| -> Result<_> {
            let FileTree { file, main_file_number: file_number, .. } = self.sides[side];
            let identity = ObjectIdentity { file_number, token: tokens[side] };
            Ok(self
                .register_object(side, identity, object_type, None, file)?
                .info
                .object
                .expect("an object has an ID"))
        };
        Ok([register(0)?, register(1)?])
    }

    /// Returns the target of the link of `group` at index `pending.start` in `links`.
    pub fn resolve_link(
        &mut self,
        side: usize,
        group: &mut LinkTarget,
        links: &LinkStack<H5L_info2_t>,
        pending: Range<usize>,
    ) -> Result<LinkTarget> {
        let group = group.ensure_open()?;
        let tree = &mut self.sides[side];
        let name = links.get_name(pending.start);
        let link = *links.get_link(pending.start);
        let Some(target) = tree.graph.get_link_target(group, &link) else {
            return self.resolve_symbolic_link(side, group, name, link);
        };
        let object_type = match tree.objects.find(tree.file_numbers.get_canonical_identity(target)) {
            Some(id) => tree.objects.get(id).1,
            None => match tree.graph.read_object_info(group, links, pending, false) {
                Ok((_, ObjectHeader { object_type, .. })) => object_type,
                // A failure to open the object is an error only if the object is compared.
                Err(error) if error.kind().is_recoverable() => {
                    group.location.get_info_by_name(name, sys::H5O_INFO_BASIC)?.type_
                }
                Err(error) => return Err(error),
            },
        };
        let handle = group.member_handle.take();
        self.register_member(side, group, name, target, object_type, handle)
    }

    fn register_member(
        &mut self,
        side: usize,
        group: &OpenGroup,
        name: &CStr,
        identity: ObjectIdentity,
        object_type: H5O_type_t,
        mut handle: Option<Handle>,
    ) -> Result<LinkTarget> {
        if handle.is_none() && (group.connector != Connector::Native || identity.file_number != group.file) {
            handle = Some(group.location.open_object(name)?);
        }
        self.register_object(side, identity, object_type, handle, group.location)
    }

    fn resolve_symbolic_link(
        &mut self,
        side: usize,
        group: &OpenGroup,
        name: &CStr,
        info: H5L_info2_t,
    ) -> Result<LinkTarget> {
        let value = group.location.get_link_value(name, &info)?;
        if self.follows_links {
            if !matches!(info.type_, sys::H5L_TYPE_SOFT | sys::H5L_TYPE_EXTERNAL) {
                return Err(Error::unreadable(format_args!(
                    "link type {} is user-defined; only soft and external links can be followed",
                    info.type_
                )));
            }
            if let Some(target) = SymbolicLink::new(group.location, group.connector, name, info)
                .resolve(&mut self.sides[side].file_numbers)?
            {
                let mut link_target = self.register_member(
                    side,
                    group,
                    name,
                    target.identity,
                    target.object_type,
                    target.handle,
                )?;
                link_target.info.link_hash = Some((info.type_, value.file_name(), value.path()).into());
                return Ok(link_target);
            }
            if group.location.open_if_exists(name)?.is_some() {
                return Err(ErrorKind::Unreadable.into());
            }
        }
        let handle = TargetHandle::Link { info, value, is_dangling: self.follows_links };
        Ok(LinkTarget {
            info: TargetInfo { object: None, is_group: false, link_hash: None },
            target_type: get_link_trav_type(&info),
            handle,
        })
    }
}
