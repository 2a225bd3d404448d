"""One process reads a prompt, and sends each layer's KV cache as soon as it is ready. Another writes the text.

It runs on the CPU, and needs torch and transformers. `./dev kv-demo` installs those and runs it.
"""

import multiprocessing
import sys
from multiprocessing.connection import Connection
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, DynamicCache

import farside

MODEL = "distilbert/distilgpt2"
PROMPT = (
    "The lighthouse keeper had not seen a ship for eleven days. On the twelfth morning he climbed the stairs, "
    "wiped the salt from the glass, looked out to the north, and saw"
)
NEW_TOKENS = 24
PAGES, TOKENS_IN_PAGE = 64, 8
PATIENCE = 300  # seconds


def new_pools(engine: farside.Engine) -> tuple[torch.Tensor, list[farside.Region]]:
    """A paged cache, with a region for each layer. A page has its tokens' keys and values."""
    config = AutoConfig.from_pretrained(MODEL)
    pools = torch.zeros(config.n_layer, PAGES, TOKENS_IN_PAGE, 2, config.n_head, config.n_embd // config.n_head)
    return pools, [engine.register(layer) for layer in pools]


def prefill(link: Connection) -> None:
    """Stands for a prefill server. The link carries only the request, and none of the cache."""
    engine = farside.Engine(name="prefill")
    pools, regions = new_pools(engine)
    address, keys, tokens, their_pages = link.recv()
    decoder, stream, page_bytes = engine.add_peer(address), engine.new_stream(), pools[0, 0].nbytes
    ours = farside.LocalPages([farside.Pool(region, page_bytes) for region in regions])
    theirs = farside.RemotePages([farside.Pool(decoder.unpack(key), page_bytes) for key in keys])

    class SendingCache(DynamicCache):  # type: ignore[misc]
        def update(self, key: torch.Tensor, value: torch.Tensor, layer: int, *rest: Any, **options: Any) -> Any:
            pools[layer].flatten(0, 1)[: len(tokens)] = torch.cat([key, value]).permute(2, 0, 1, 3)
            first = layer * PAGES  # pages are numbered through all the pools
            our_pages = torch.arange(len(their_pages))
            stream.put_pages(theirs, first + torch.tensor(their_pages), ours, first + our_pages, notify=bytes([layer]))
            return super().update(key, value, layer, *rest, **options)

    with torch.no_grad():
        AutoModelForCausalLM.from_pretrained(MODEL)(torch.tensor([tokens]), past_key_values=SendingCache())
    stream.flush()


def fetch_cache(tokens: list[int]) -> DynamicCache:
    """Has another process compute the cache of these tokens, and write it to scattered pages of ours."""
    engine = farside.Engine(name="decode")
    pools, regions = new_pools(engine)
    pages = torch.randperm(PAGES)[: -(-len(tokens) // TOKENS_IN_PAGE)].tolist()
    link, other_end = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=prefill, args=[other_end], daemon=True)
    server.start()
    link.send((engine.address, [region.key for region in regions], tokens, pages))

    layers: dict[int, tuple[torch.Tensor, ...]] = {}
    while len(layers) < len(pools):
        for event in engine.take_events(PATIENCE) or sys.exit("the prefill process has sent nothing"):
            (layer,) = event.data
            print(f"layer {layer} has arrived in pages {pages}")
            layers[layer] = pools[layer, pages].flatten(0, 1)[: len(tokens)].permute(1, 2, 0, 3).split(1)
    server.join()
    cache = DynamicCache()
    for layer, (key, value) in sorted(layers.items()):
        cache.update(key, value, layer)
    return cache


def main() -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "pad_token_id": tokenizer.eos_token_id}
    # Decoding starts by running the prompt's last token.
    cache = fetch_cache(prompt["input_ids"][0, :-1].tolist())
    together = model.generate(**prompt, **options, past_key_values=cache)
    print(tokenizer.decode(together[0]))
    if not torch.equal(together, model.generate(**prompt, **options)):
        sys.exit("a single process gives other tokens")
    print(f"A single process gives the same {NEW_TOKENS} tokens.")


if __name__ == "__main__":
    main()
