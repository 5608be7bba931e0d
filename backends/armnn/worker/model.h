// Reading the model text that model_text.py writes, and tensor types to and from words.
#pragma once

#include <algorithm>
#include <armnn/Tensor.hpp>
#include <armnn/TypesUtils.hpp>

#include "protocol.h"

// A mistake on our side of the API, which must never be taken for Arm NN's refusal.
inline Verdict OurFault(const std::string& what) {
    return {"undecided", "nnconform's Arm NN worker: " + what};
}

inline std::vector<std::string> Split(const std::string& text, char separator) {
    std::vector<std::string> pieces;
    for (size_t start = 0, end; start < text.size(); start = end + 1) {
        end = std::min(text.find(separator, start), text.size());
        pieces.push_back(text.substr(start, end - start));
    }
    return pieces;
}

// A name and "key=value" words: one line of a model, or the command line.
class Line {
public:
    explicit Line(const std::vector<std::string>& words) : name(words.at(0)) {
        for (auto word = words.begin() + 1; word != words.end(); ++word) {
            const size_t equals = word->find('=');
            fields_[word->substr(0, equals)] = word->substr(equals + 1);
        }
    }

    bool Has(const std::string& key) const { return fields_.count(key) > 0; }

    const std::string& Text(const std::string& key) const {
        if (!Has(key)) throw OurFault(name + " lacks " + key);
        return fields_.at(key);
    }

    std::vector<int> Integers(const std::string& key) const {
        std::vector<int> integers;
        for (const std::string& word : Split(Text(key), ',')) {
            // Saturating keeps an absurd axis out of range, where wrapping might not.
            integers.push_back(std::clamp<long>(std::strtol(word.c_str(), nullptr, 10), -INT32_MAX, INT32_MAX));
        }
        return integers;
    }

    std::vector<unsigned> Numbers(const std::string& key) const {
        const std::vector<int> integers = Integers(key);
        return {integers.begin(), integers.end()};
    }

    std::vector<float> Reals(const std::string& key) const {
        std::vector<float> reals;
        for (const std::string& word : Split(Text(key), ',')) reals.push_back(std::strtod(word.c_str(), nullptr));
        return reals;
    }

    int Integer(const std::string& key) const { return Counted(Integers(key), 1, key)[0]; }
    unsigned Number(const std::string& key) const { return Integer(key); }
    float Real(const std::string& key) const { return Counted(Reals(key), 1, key)[0]; }

    void Unpack(const std::string& key, const std::vector<unsigned*>& into) const {
        const std::vector<unsigned> numbers = Counted(Numbers(key), into.size(), key);
        for (size_t i = 0; i < into.size(); ++i) *into[i] = numbers[i];
    }

    std::string Bytes(const std::string& key) const {
        const auto nibble = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
        const std::string& hex = Text(key);
        std::string bytes(hex.size() / 2, '\0');
        for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = nibble(hex[2 * i]) << 4 | nibble(hex[2 * i + 1]);
        return bytes;
    }

    armnn::TensorShape Shape(const std::string& key) const {
        const std::vector<unsigned> sizes = Numbers(key);
        if (sizes.empty()) return armnn::TensorShape(armnn::Dimensionality::Scalar);
        return armnn::TensorShape(sizes.size(), sizes.data());
    }

    std::string name;

private:
    template <typename Values>
    Values Counted(Values values, size_t count, const std::string& key) const {
        if (values.size() != count) throw OurFault(name + " has the wrong number of values for " + key);
        return values;
    }

    std::map<std::string, std::string> fields_;
};

struct Model {
    Line tuning;  // Settings for this request alone, from a first line that starts with "with".
    bool infersShapes;
    std::vector<Line> layers;
};

inline Model ReadModel(const std::string& text) {
    std::vector<Line> lines;
    for (const std::string& line : Split(text, '\n')) lines.emplace_back(Split(line, ' '));
    if (lines.at(0).name != "with") lines.insert(lines.begin(), Line({"with"}));
    return {lines[0], lines.at(1).Number("infer") != 0, {lines.begin() + 2, lines.end()}};
}

// The keys are the NumPy types that hold the elements.
const std::map<std::string, armnn::DataType> kTypes = {
    {"float32", armnn::DataType::Float32},
    {"float16", armnn::DataType::Float16},
    {"int32", armnn::DataType::Signed32},
    {"int64", armnn::DataType::Signed64},
    {"int8", armnn::DataType::QAsymmS8},
    {"uint8", armnn::DataType::QAsymmU8},
    {"bool", armnn::DataType::Boolean},
};

// The type of a layer's result.
inline armnn::TensorInfo ResultInfo(const Line& layer) {
    const auto type = kTypes.find(layer.Text("type"));
    if (type == kTypes.end()) throw OurFault("no type " + layer.Text("type"));
    const armnn::TensorShape open(armnn::Dimensionality::NotSpecified);
    armnn::TensorInfo info(layer.Has("shape") ? layer.Shape("shape") : open, type->second);
    info.SetConstant(layer.Has("data"));
    if (layer.Has("scales")) {
        info.SetQuantizationScales(layer.Reals("scales"));
        info.SetQuantizationOffset(layer.Integer("zero"));
    }
    if (layer.Has("channels")) {
        info.SetQuantizationDim(layer.Number("channels"));
        if (type->second == armnn::DataType::QAsymmS8) info.SetDataType(armnn::DataType::QSymmS8);
    }
    return info;
}

inline std::string TypeWord(armnn::DataType type) {
    if (type == armnn::DataType::QSymmS8) return "int8";
    for (const auto& [word, candidate] : kTypes) {
        if (candidate == type) return word;
    }
    throw Verdict{"garbage", std::string("an output of type ") + armnn::GetDataTypeName(type)};
}

inline std::string ShapeWord(const armnn::TensorShape& shape) {
    if (shape.GetDimensionality() == armnn::Dimensionality::Scalar) return "";
    std::string word;
    for (unsigned axis = 0; axis < shape.GetNumDimensions(); ++axis) {
        word += (axis > 0 ? "," : "") + std::to_string(shape[axis]);
    }
    return word;
}
