// The layers that only move elements.
#pragma once

#include "row.h"

namespace layers {

inline IConnectableLayer* Reshape(const Node& n) { return n.network.AddReshapeLayer({n.line.Shape("to")}, n.Name()); }

inline IConnectableLayer* Transpose(const Node& n) {
    const std::vector<unsigned> order = n.line.Numbers("perm");
    return n.network.AddTransposeLayer({PermutationVector(order.data(), order.size())}, n.Name());
}

inline IConnectableLayer* Concat(const Node& n) {
    std::vector<TensorShape> views;
    while (views.size() < n.operands.size()) views.push_back(n.line.Shape("view" + std::to_string(views.size())));
    return n.network.AddConcatLayer(
        CreateDescriptorForConcatenation(views.begin(), views.end(), n.line.Number("axis")), n.Name());
}

inline IConnectableLayer* Tile(const Node& n) {
    return n.network.AddTileLayer(TileDescriptor(n.line.Numbers("repeats")), n.Name());
}

inline IConnectableLayer* Slice(const Node& n) {
    StridedSliceDescriptor descriptor(n.line.Integers("starts"), n.line.Integers("ends"), n.line.Integers("steps"));
    descriptor.m_DataLayout = DataLayout::NHWC;  // As the parser and the delegate set it, for any rank.
    return n.network.AddStridedSliceLayer(descriptor, n.Name());
}

inline IConnectableLayer* Splitter(const Node& n) {
    const std::vector<unsigned> sizes = n.line.Numbers("sizes");
    const unsigned axis = n.line.Number("axis");
    TensorShape shape = n.line.Shape("whole");
    ViewsDescriptor descriptor(sizes.size(), shape.GetNumDimensions());
    descriptor.SetAxis(axis);
    for (unsigned view = 0, origin = 0; view < sizes.size(); origin += sizes[view++]) {
        shape[axis] = sizes[view];
        for (unsigned d = 0; d < shape.GetNumDimensions(); ++d) descriptor.SetViewSize(view, d, shape[d]);
        descriptor.SetViewOriginCoord(view, axis, origin);
    }
    return n.network.AddSplitterLayer(descriptor, n.Name());
}

inline IConnectableLayer* Pad(const Node& n) {
    const std::vector<unsigned> before = n.line.Numbers("before"), after = n.line.Numbers("after");
    PadDescriptor descriptor({}, n.line.Real("value"));
    for (size_t axis = 0; axis < before.size(); ++axis) descriptor.m_PadList.emplace_back(before[axis], after.at(axis));
    return n.network.AddPadLayer(descriptor, n.Name());
}

inline IConnectableLayer* Gather(const Node& n) { return n.network.AddGatherLayer({n.line.Integer("axis")}, n.Name()); }

}  // namespace layers
