"""The settings of published models plan without a complaint, and give the sizes on their cards."""

import json

import pytest

from faultbook_llm.checkpoint.location import locate
from faultbook_llm.models.memory import Budget
from faultbook_llm.models.plan import plan_from_config
from faultbook_llm.models.problems import Problems


def sizes(model_type, hidden, inner, layers, heads, keys, vocab, **others):
    names = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
    config = dict(zip(names, (hidden, inner, layers, heads), strict=True))
    return (
        config
        | others
        | {"model_type": model_type, "num_key_value_heads": keys, "vocab_size": vocab}
    )


def granite(hidden, inner, layers, attending, shared, experts=0, top_k=0):
    return sizes(
        *("granitemoehybrid", hidden, inner, layers, 12, 4, 100352),
        layer_types=["attention" if i in attending else "mamba" for i in range(layers)],
        shared_intermediate_size=shared,
        num_local_experts=experts,
        num_experts_per_tok=top_k,
        mamba_n_heads=48,
        mamba_d_head=hidden // 24,
        mamba_d_state=128,
        mamba_chunk_size=256,
        normalization_function="rmsnorm",
        position_embedding_type="nope",
        residual_multiplier=0.22,
        rope_theta=10000,
        router_aux_loss_coef=0.01,
        tie_word_embeddings=True,
    )


def nemotron(hidden, inner, heads, keys, pattern, **others):
    return sizes(
        *("nemotron_h", hidden, inner, len(pattern), heads, keys, 131072),
        hybrid_override_pattern=pattern,
        **dict.fromkeys(("layer_norm_epsilon", "norm_eps", "rms_norm_eps"), 1e-5),
        **dict.fromkeys(("rescale_prenorm_residual", "use_conv_bias", "use_mamba_kernels"), True),
        attention_head_dim=128,
        chunk_size=128,
        mlp_hidden_act="relu2",
        num_logits_to_keep=1,
        time_step_floor=1e-4,
        time_step_limit=[0.0, float("inf")],
        **others,
    )


SIGMOID = {"n_routed_experts": 128, "n_shared_experts": 1, "n_group": 1, "topk_group": 1}
YARN = {"type": "yarn", "rope_type": "yarn", "factor": 16.0, "rope_theta": 1e6, "mscale": 1.0}
YARN |= {
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.1,
    "original_max_position_embeddings": 16384,
}
EVERY_TENTH = 5, 15, 25, 35
# Each one's billions of parameters, without any tower or layer that predicts further tokens.
MODELS = {
    "Granite 4 H 350M": (0.34, granite(768, 2048, 32, (10, 13, 17, 27), 2048)),
    "Granite 4 H 1B": (1.46, granite(1536, 4096, 40, EVERY_TENTH, 4096)),
    "Granite 4 H Tiny": (6.94, granite(1536, 512, 40, EVERY_TENTH, 1024, 64, 6)),
    "Nemotron-H 8B": (
        8.1,
        nemotron(4096, 21504, 32, 8, "M-M-M-M*-" + "M-M-M-M-M*-" * 3 + "M-" * 5),
    ),
    "Nemotron Nano 9B v2": (
        8.89,
        nemotron(
            *(4480, 15680, 40, 8, "M-M-M-MM-M-M-M*-M-M-M*-M-M-M-M*-M-M-M-M*-M-MM-M-M-M-M-M-"),
            mamba_head_dim=80,
            mamba_num_groups=8,
        ),
    ),
    "Nemotron 3 Nano": (
        31.6,
        nemotron(
            *(2688, 1856, 32, 2, "MEMEM*E" * 5 + "MEMEMEM*EMEMEMEME"),
            **SIGMOID,
            mamba_num_heads=64,
            mamba_ssm_cache_dtype="float32",
            moe_intermediate_size=1856,
            moe_shared_expert_intermediate_size=3712,
            num_experts_per_tok=6,
            norm_topk_prob=True,
            routed_scaling_factor=2.5,
            partial_rotary_factor=1.0,
            rope_theta=10000,
        ),
    ),
    "LFM2 1.2B": (
        1.17,
        sizes(
            *("lfm2", 2048, None, 16, 32, 8, 65536),
            **dict.fromkeys(("block_norm_eps", "norm_eps"), 1e-5),
            **dict.fromkeys(("block_mlp_init_scale", "block_ffn_dim_multiplier"), 1.0),
            **dict.fromkeys(("block_auto_adjust_ff_dim", "block_use_swiglu", "use_pos_enc"), True),
            block_ff_dim=12288,
            full_attn_idxs=[2, 5, 8, 10, 12, 14],
            rope_theta=1e6,
        ),
    ),
    "GLM-4.5-Air": (
        106,
        sizes(
            *("glm4_moe", 4096, 10944, 46, 96, 8, 151552),
            **SIGMOID,
            attention_bias=True,
            first_k_dense_replace=1,
            head_dim=128,
            moe_intermediate_size=1408,
            norm_topk_prob=True,
            num_experts_per_tok=8,
            num_nextn_predict_layers=1,
            partial_rotary_factor=0.5,
            routed_scaling_factor=1.0,
            use_qk_norm=False,
        ),
    ),
    "Qwen3-Next 80B": (
        80,
        sizes(
            *("qwen3_next", 2048, 5120, 48, 16, 2, 151936),
            **dict.fromkeys(("moe_intermediate_size", "shared_expert_intermediate_size"), 512),
            decoder_sparse_step=1,
            full_attention_interval=4,
            mlp_only_layers=[],
            norm_topk_prob=True,
            num_experts=512,
            num_experts_per_tok=10,
            partial_rotary_factor=0.25,
            use_sliding_window=False,
        ),
    ),
    "Ministral 3 3B": (
        3.4,
        sizes(
            "ministral3",
            3072,
            9216,
            26,
            32,
            8,
            131072,
            rope_parameters=YARN,
            tie_word_embeddings=True,
        ),
    ),
    "Gemma 4 12B": (
        11.9,
        sizes(
            *("gemma4_unified_text", 3840, 15360, 48, 16, 8, 262144),
            **dict.fromkeys(("moe_intermediate_size", "num_experts", "top_k_experts")),
            attention_k_eq_v=True,
            enable_moe_block=False,
            final_logit_softcapping=30.0,
            global_head_dim=512,
            hidden_size_per_layer_input=0,
            num_global_key_value_heads=1,
            use_bidirectional_attention="vision",
        ),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_it_plans(cpu, tmp_path, monkeypatch, name):
    billions, config = MODELS[name]
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(type(cpu), "memory", lambda _: (1 << 40, 1 << 40))
    plan = plan_from_config(locate(tmp_path), cpu, Budget(), Problems())
    assert plan.parameters / 1e9 == pytest.approx(billions, rel=0.01)
