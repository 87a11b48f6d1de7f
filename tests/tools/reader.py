"""Reads the complete contents of a file with h5py and its bundled libhdf5, independently of h5repack."""

import h5py
import hdf5plugin  # noqa: F401 (the import registers the filters that the sample files use)
import numpy as np
from h5py import h5a, h5g, h5i, h5l, h5o, h5r, h5s


class ContentsReader:
    def __init__(self, file, include_types, include_attribute_order):
        self.include_attribute_order = include_attribute_order
        self.file, self.include_types, self.object_indices, self.objects = file, include_types, {}, []

    def get_object_index(self, object_id):
        """Assigns indices in visit order, so that two files with the same links get the same indices."""
        object_number = h5g.get_objinfo(object_id).objno
        if object_number not in self.object_indices:
            self.object_indices[object_number] = len(self.objects)
            self.objects.append(object_id)
        return self.object_indices[object_number]

    def describe_reference(self, reference):
        try:
            target = h5r.dereference(reference, self.file.id)
        except (KeyError, ValueError):
            target = None
        if target is None:
            return None
        if not isinstance(reference, h5r.RegionReference):
            return self.get_object_index(target)
        region = h5r.get_region(reference, self.file.id)
        if region.get_select_type() == h5s.SEL_HYPERSLABS:
            return self.get_object_index(target), region.get_select_hyper_blocklist().tolist()
        return self.get_object_index(target), region.get_select_type(), region.get_select_bounds()

    def normalise_values(self, value):
        if isinstance(value, h5r.Reference):
            return self.describe_reference(value)
        if not isinstance(value, np.ndarray | np.generic):
            return repr(value)
        if value.dtype.names:
            return [self.normalise_values(value[name]) for name in value.dtype.names]
        if value.dtype.hasobject:
            return [self.normalise_values(item) for item in value.flat]
        if value.dtype.kind == "f" and (value.dtype.itemsize > 8 or not self.include_types):
            # A long double has padding bytes with undefined contents.
            return value.astype("f8").tobytes()
        return value.astype(
            value.dtype.newbyteorder("=") if self.include_types or value.dtype.kind not in "iu" else "i8"
        ).tobytes()

    def describe_datatype(self, type_id):
        dtype = type_id.dtype
        committed_index = self.get_object_index(type_id) if type_id.committed() else None
        return committed_index, self.include_types and (repr(dtype), repr(dtype.metadata))

    def describe_object(self, object_id):
        object_type = h5i.get_type(object_id)
        h5py_classes = {h5i.GROUP: h5py.Group, h5i.DATASET: h5py.Dataset, h5i.DATATYPE: h5py.Datatype}
        h5py_object = h5py_classes[object_type](object_id)
        creation_properties = object_id.get_create_plist()
        description = {
            "kind": object_type,
            "tracks attributes": self.include_attribute_order
            and creation_properties.get_attr_creation_order(),
        }
        # h5py lists links and attributes in creation order wherever that order is tracked.
        for name in h5py_object.attrs if self.include_attribute_order else sorted(h5py_object.attrs):
            attribute = h5a.open(object_id, name if isinstance(name, bytes) else name.encode())
            description["@", name] = (
                self.describe_datatype(attribute.get_type()),
                attribute.shape,
                self.normalise_values(h5py_object.attrs[name]),
            )
        if object_type == h5i.GROUP:
            description["tracks links"] = creation_properties.get_link_creation_order()
            for name in h5py_object:
                name = name if isinstance(name, bytes) else name.encode()
                link_info = object_id.links.get_info(name)
                is_hard_link = link_info.type == h5l.TYPE_HARD
                target = (
                    self.get_object_index(h5o.open(object_id, name))
                    if is_hard_link
                    else object_id.links.get_val(name)
                )
                description["/", name] = link_info.cset, target
        elif object_type == h5i.DATASET and h5py_object.is_virtual and h5py_object.nbytes > 1 << 30:
            description["sources"] = (
                h5py_object.shape,
                [source[1:3] for source in h5py_object.virtual_sources()],
            )
        elif object_type == h5i.DATASET:
            description["data"] = (
                self.describe_datatype(object_id.get_type()),
                h5py_object.shape,
                self.normalise_values(h5py_object[()]),
            )
        else:
            description["type"] = self.describe_datatype(object_id)
        return list(description.items())


def read_contents(path, include_types=True, include_attribute_order=True):
    """Returns a description of each object in `path`, which can be compared with `==`.

    `include_types` includes the datatypes. `include_attribute_order` includes the order of attributes, which
    a file with shared messages always tracks.
    """
    with h5py.File(path) as file:
        reader = ContentsReader(file, include_types, include_attribute_order)
        reader.get_object_index(file["/"].id)
        # `describe_object` appends newly found objects to `reader.objects` during the iteration.
        return [reader.describe_object(object_id) for object_id in reader.objects]
