// The layers that know about height, width and channels.
#pragma once

#include "row.h"

namespace layers {

template <typename Descriptor>
Descriptor WithLayout(const Node& n) {
    Descriptor descriptor;
    descriptor.m_DataLayout = n.line.Text("layout") == "NHWC" ? DataLayout::NHWC : DataLayout::NCHW;
    return descriptor;
}

template <typename Descriptor>
Descriptor WithWindow(const Node& n) {
    auto descriptor = WithLayout<Descriptor>(n);
    n.line.Unpack("strides", {&descriptor.m_StrideY, &descriptor.m_StrideX});
    n.line.Unpack("pads",
                  {&descriptor.m_PadTop, &descriptor.m_PadLeft, &descriptor.m_PadBottom, &descriptor.m_PadRight});
    return descriptor;
}

template <typename Descriptor>
Descriptor Convolution(const Node& n) {
    auto descriptor = WithWindow<Descriptor>(n);
    n.line.Unpack("dilations", {&descriptor.m_DilationY, &descriptor.m_DilationX});
    descriptor.m_BiasEnabled = n.HasBias();
    return descriptor;
}

inline IConnectableLayer* Conv(const Node& n) {
    return n.network.AddConvolution2dLayer(Convolution<Convolution2dDescriptor>(n), n.Name());
}

inline IConnectableLayer* DepthwiseConv(const Node& n) {
    return n.network.AddDepthwiseConvolution2dLayer(Convolution<DepthwiseConvolution2dDescriptor>(n), n.Name());
}

inline IConnectableLayer* ConvTranspose(const Node& n) {
    auto descriptor = WithWindow<TransposeConvolution2dDescriptor>(n);
    descriptor.m_BiasEnabled = n.HasBias();
    const auto bias = n.HasBias() ? Optional<ConstTensor>(n.Parameter(2)) : Optional<ConstTensor>();
    return n.network.AddTransposeConvolution2dLayer(descriptor, n.Parameter(1), bias, n.Name());
}

inline Row Pool(PoolingAlgorithm algorithm) {
    return [=](const Node& n) {
        auto descriptor = WithWindow<Pooling2dDescriptor>(n);
        n.line.Unpack("kernel", {&descriptor.m_PoolHeight, &descriptor.m_PoolWidth});
        descriptor.m_PoolType = algorithm;
        descriptor.m_PaddingMethod = PaddingMethod::Exclude;
        descriptor.m_OutputShapeRounding = OutputShapeRounding::Floor;
        return n.network.AddPooling2dLayer(descriptor, n.Name());
    };
}

inline IConnectableLayer* BatchNormalization(const Node& n) {
    auto descriptor = WithLayout<BatchNormalizationDescriptor>(n);
    descriptor.m_Eps = n.line.Real("epsilon");
    const ConstTensor scale = n.Parameter(1), bias = n.Parameter(2), mean = n.Parameter(3);
    return n.network.AddBatchNormalizationLayer(descriptor, mean, n.Parameter(4), bias, scale, n.Name());
}

inline IConnectableLayer* L2Normalization(const Node& n) {
    auto descriptor = WithLayout<L2NormalizationDescriptor>(n);
    descriptor.m_Eps = n.line.Real("epsilon");
    return n.network.AddL2NormalizationLayer(descriptor, n.Name());
}

inline IConnectableLayer* InstanceNormalization(const Node& n) {
    auto descriptor = WithLayout<InstanceNormalizationDescriptor>(n);
    descriptor.m_Gamma = n.line.Real("gamma");
    descriptor.m_Beta = n.line.Real("beta");
    descriptor.m_Eps = n.line.Real("epsilon");
    return n.network.AddInstanceNormalizationLayer(descriptor, n.Name());
}

// By default, the descriptor normalizes across the channels.
inline IConnectableLayer* LocalResponse(const Node& n) {
    auto descriptor = WithLayout<NormalizationDescriptor>(n);
    descriptor.m_NormSize = n.line.Number("size");
    descriptor.m_Alpha = n.line.Real("alpha");
    descriptor.m_Beta = n.line.Real("beta");
    descriptor.m_K = n.line.Real("bias");
    return n.network.AddNormalizationLayer(descriptor, n.Name());
}

inline Row Blocks(IConnectableLayer* (INetwork::*add)(const SpaceToDepthDescriptor&, const char*)) {
    return [=](const Node& n) {
        auto descriptor = WithLayout<SpaceToDepthDescriptor>(n);
        descriptor.m_BlockSize = n.line.Number("block");
        return (n.network.*add)(descriptor, n.Name());
    };
}

inline IConnectableLayer* Resize(const Node& n) {
    auto descriptor = WithLayout<ResizeDescriptor>(n);
    n.line.Unpack("sizes", {&descriptor.m_TargetHeight, &descriptor.m_TargetWidth});
    descriptor.m_Method = n.line.Text("mode") == "linear" ? ResizeMethod::Bilinear : ResizeMethod::NearestNeighbor;
    descriptor.m_AlignCorners = n.line.Text("coordinates") == "align_corners";
    descriptor.m_HalfPixelCenters = n.line.Text("coordinates") == "half_pixel";
    return n.network.AddResizeLayer(descriptor, n.Name());
}

}  // namespace layers
