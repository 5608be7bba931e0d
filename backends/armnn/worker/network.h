// A model as an INetwork. An input's or output's binding id is its position among the layers.
#pragma once

#include <armnn/BackendHelper.hpp>

#include "layers.h"
#include "reasons.h"

inline armnn::IConnectableLayer* AddConstant(const layers::Node& node, const armnn::BackendId& backend) {
    const armnn::ConstTensor tensor = node.Tensor(node.line);
    // If the backend declines a constant, Optimize would give it to CpuRef, although we never list CpuRef.
    std::string why;
    if (!armnn::GetILayerSupportByBackendId(backend).IsConstantSupported(tensor.GetInfo(), why)) {
        throw Unsupported("Constant", armnn::GetDataTypeName(tensor.GetDataType()), why);
    }
    return node.network.AddConstantLayer(tensor);
}

inline armnn::IConnectableLayer* AddLayer(const layers::Node& node, int binding, const armnn::BackendId& backend) {
    const std::string& name = node.line.name;
    if (name == "Input") return node.network.AddInputLayer(binding);
    if (name == "Output" || name == "Discard") return node.network.AddOutputLayer(binding);
    if (name == "Constant") return AddConstant(node, backend);
    const auto row = layers::kRows.find(name);
    if (row == layers::kRows.end()) throw OurFault("no row for " + name);
    return row->second(node);
}

inline unsigned SlotOf(const Line& line) { return line.Has("slot") ? line.Number("slot") : 0; }

inline armnn::INetworkPtr Build(const Model& model, const armnn::BackendId& backend) {
    armnn::INetworkPtr network = armnn::INetwork::Create(
        {armnn::BackendOptions("ShapeInferenceMethod", {{"InferAndValidate", model.infersShapes}})});
    std::vector<armnn::IConnectableLayer*> added(model.layers.size());
    const std::function<void(unsigned)> add = [&](unsigned position) {
        const Line& line = model.layers[position];
        const std::vector<unsigned> sources = line.Has("in") ? line.Numbers("in") : std::vector<unsigned>();
        layers::Node node{*network, line, {}};
        for (unsigned source : sources) node.operands.push_back(&model.layers.at(source));
        const bool isSlot = line.name == "Slot";
        armnn::IConnectableLayer* layer = isSlot ? added.at(line.Number("of")) : AddLayer(node, position, backend);
        added[position] = layer;
        for (unsigned slot = 0; !isSlot && slot < layer->GetNumInputSlots(); ++slot) {
            if (!added.at(sources.at(slot))) add(sources[slot]);
            added[sources[slot]]->GetOutputSlot(SlotOf(*node.operands[slot])).Connect(layer->GetInputSlot(slot));
        }
        if (line.Has("type")) layer->GetOutputSlot(SlotOf(line)).SetTensorInfo(ResultInfo(line));
    };
    // A constant becomes a layer when a slot first reads it. Some layers hold their own parameters instead.
    for (unsigned position = 0; position < model.layers.size(); ++position) {
        if (model.layers[position].name != "Constant") add(position);
    }
    return network;
}
