// The table from ops to Arm NN's layers. rows.py has the matching rows.
#pragma once

#include "image_layers.h"
#include "layout_layers.h"

namespace layers {

inline Row Binary(BinaryOperation operation) {
    return [=](const Node& n) { return n.network.AddElementwiseBinaryLayer({operation}, n.Name()); };
}

inline Row Unary(UnaryOperation operation) {
    return [=](const Node& n) { return n.network.AddElementwiseUnaryLayer({operation}, n.Name()); };
}

inline Row Comparison(ComparisonOperation operation) {
    return [=](const Node& n) { return n.network.AddComparisonLayer({operation}, n.Name()); };
}

inline Row Logical(LogicalBinaryOperation operation) {
    return [=](const Node& n) { return n.network.AddLogicalBinaryLayer({operation}, n.Name()); };
}

inline Row Activation(ActivationFunction function, float a = 0, float b = 0) {
    return [=](const Node& n) { return n.network.AddActivationLayer({function, a, b}, n.Name()); };
}

inline Row ActivationWithAlpha(ActivationFunction function) {
    return [=](const Node& n) { return Activation(function, n.line.Real("alpha"))(n); };
}

inline IConnectableLayer* Clip(const Node& n) {
    return Activation(ActivationFunction::BoundedReLu, n.line.Real("max"), n.line.Real("min"))(n);
}

// For a layer without a descriptor.
inline Row Bare(IConnectableLayer* (INetwork::*add)(const char*)) {
    return [=](const Node& n) { return (n.network.*add)(n.Name()); };
}

inline Row Reduce(ReduceOperation operation) {
    return [=](const Node& n) {
        ReduceDescriptor descriptor;
        descriptor.m_ReduceOperation = operation;
        descriptor.m_vAxis = n.line.Numbers("axes");
        descriptor.m_KeepDims = n.line.Number("keepdims");
        return n.network.AddReduceLayer(descriptor, n.Name());
    };
}

// Reduce can take a mean too, but Arm NN's parser and delegate both use this layer.
inline IConnectableLayer* Mean(const Node& n) {
    return n.network.AddMeanLayer({n.line.Numbers("axes"), n.line.Number("keepdims") != 0}, n.Name());
}

inline Row Search(ArgMinMaxFunction function) {
    return [=](const Node& n) {
        ArgMinMaxDescriptor descriptor;
        descriptor.m_Function = function;
        descriptor.m_Axis = n.line.Integer("axis");
        return n.network.AddArgMinMaxLayer(descriptor, n.Name());
    };
}

inline Row Softmax(IConnectableLayer* (INetwork::*add)(const SoftmaxDescriptor&, const char*)) {
    return [=](const Node& n) {
        SoftmaxDescriptor descriptor;
        descriptor.m_Axis = n.line.Integer("axis");
        return (n.network.*add)(descriptor, n.Name());
    };
}

inline IConnectableLayer* FullyConnected(const Node& n) {
    FullyConnectedDescriptor descriptor;
    descriptor.m_TransposeWeightMatrix = n.line.Number("transB");
    descriptor.m_BiasEnabled = n.HasBias();
    // Despite its name, this flag is documented to cover the bias too.
    descriptor.m_ConstantWeights = std::all_of(n.operands.begin() + 1, n.operands.end(),
                                               [](const Line* operand) { return operand->Has("data"); });
    return n.network.AddFullyConnectedLayer(descriptor, n.Name());
}

inline IConnectableLayer* MatMul(const Node& n) {
    return n.network.AddBatchMatMulLayer({n.line.Number("transA") != 0, n.line.Number("transB") != 0}, n.Name());
}

inline IConnectableLayer* Gemm(const Node& n) { return n.HasBias() ? FullyConnected(n) : MatMul(n); }

const std::map<std::string, Row> kRows = {
    {"Add", Binary(BinaryOperation::Add)},
    {"Sub", Binary(BinaryOperation::Sub)},
    {"Mul", Binary(BinaryOperation::Mul)},
    {"Div", Binary(BinaryOperation::Div)},
    {"Max", Binary(BinaryOperation::Maximum)},
    {"Min", Binary(BinaryOperation::Minimum)},
    {"Pow", Binary(BinaryOperation::Power)},
    {"SquaredDifference", Binary(BinaryOperation::SqDiff)},
    {"PRelu", Bare(&INetwork::AddPreluLayer)},
    {"Equal", Comparison(ComparisonOperation::Equal)},
    {"NotEqual", Comparison(ComparisonOperation::NotEqual)},
    {"Greater", Comparison(ComparisonOperation::Greater)},
    {"GreaterOrEqual", Comparison(ComparisonOperation::GreaterOrEqual)},
    {"Less", Comparison(ComparisonOperation::Less)},
    {"LessOrEqual", Comparison(ComparisonOperation::LessOrEqual)},
    {"And", Logical(LogicalBinaryOperation::LogicalAnd)},
    {"Or", Logical(LogicalBinaryOperation::LogicalOr)},
    {"Not", Unary(UnaryOperation::LogicalNot)},
    {"ReduceSum", Reduce(ReduceOperation::Sum)},
    {"ReduceMean", Mean},
    {"ReduceMax", Reduce(ReduceOperation::Max)},
    {"ReduceMin", Reduce(ReduceOperation::Min)},
    {"ReduceProd", Reduce(ReduceOperation::Prod)},
    {"ArgMax", Search(ArgMinMaxFunction::Max)},
    {"ArgMin", Search(ArgMinMaxFunction::Min)},
    {"FullyConnected", FullyConnected},
    {"BiasAdd", Binary(BinaryOperation::Add)},  // A bias reaches Arm NN's parsers as a plain addition.
    {"MatMul", MatMul},
    {"Gemm", Gemm},
    {"Conv", Conv},
    {"DepthwiseConv", DepthwiseConv},
    {"ConvTranspose", ConvTranspose},
    {"MaxPool", Pool(PoolingAlgorithm::Max)},
    {"AveragePool", Pool(PoolingAlgorithm::Average)},
    {"GlobalMaxPool", Pool(PoolingAlgorithm::Max)},
    {"GlobalAveragePool", Pool(PoolingAlgorithm::Average)},
    {"BatchNormalization", BatchNormalization},
    {"InstanceNormalization", InstanceNormalization},
    {"LRN", LocalResponse},
    {"Softmax", Softmax(&INetwork::AddSoftmaxLayer)},
    {"LogSoftmax", Softmax(&INetwork::AddLogSoftmaxLayer)},
    {"L2Normalization", L2Normalization},
    {"Relu", Activation(ActivationFunction::ReLu)},
    {"Relu6", Activation(ActivationFunction::BoundedReLu, 6, 0)},  // min(a, max(b, x))
    {"Sigmoid", Activation(ActivationFunction::Sigmoid)},
    {"Tanh", Activation(ActivationFunction::TanH, 1, 1)},  // a tanh(b x)
    {"Clip", Clip},
    {"LeakyRelu", ActivationWithAlpha(ActivationFunction::LeakyReLu)},
    {"Elu", ActivationWithAlpha(ActivationFunction::Elu)},
    {"HardSwish", Activation(ActivationFunction::HardSwish)},
    {"Softplus", Activation(ActivationFunction::SoftReLu)},
    {"Abs", Unary(UnaryOperation::Abs)},
    {"Neg", Unary(UnaryOperation::Neg)},
    {"Exp", Unary(UnaryOperation::Exp)},
    {"Log", Unary(UnaryOperation::Log)},
    {"Sqrt", Unary(UnaryOperation::Sqrt)},
    {"Rsqrt", Unary(UnaryOperation::Rsqrt)},
    {"Sin", Unary(UnaryOperation::Sin)},
    {"Ceil", Unary(UnaryOperation::Ceil)},
    {"Floor", Bare(&INetwork::AddFloorLayer)},
    {"Cast", Bare(&INetwork::AddCastLayer)},
    {"Quantize", Bare(&INetwork::AddQuantizeLayer)},
    {"Dequantize", Bare(&INetwork::AddDequantizeLayer)},
    {"Identity", Reshape},
    {"Reshape", Reshape},
    {"Squeeze", Reshape},
    {"Unsqueeze", Reshape},
    {"Transpose", Transpose},
    {"Concat", Concat},
    {"Tile", Tile},
    {"Slice", Slice},
    {"Split", Splitter},
    {"Pad", Pad},
    {"Gather", Gather},
    {"GatherND", Bare(&INetwork::AddGatherNdLayer)},
    {"Shape", Bare(&INetwork::AddShapeLayer)},
    {"DepthToSpace", Blocks(&INetwork::AddDepthToSpaceLayer)},
    {"SpaceToDepth", Blocks(&INetwork::AddSpaceToDepthLayer)},
    {"Resize", Resize},
};

}  // namespace layers
