# A stand-in for ExecuTorch's benchmark app. Like it, this takes the first .pte of a folder, writes its
# result in place, and stays alive afterwards. `files/mode` makes it fail.
num_iter=50 num_warm_up_iter=10 tokenizer_path= prompt= mode=
while (($#)); do
    typeset "$1=$2"
    shift 2
done
[[ -e files/mode ]] && read mode <files/mode
print -r -- "$num_iter|$num_warm_up_iter|$temperature|$prompt" >>files/launches
set -- "$model_dir"/*.pte
[[ $mode != crash ]] && head -c 1 "$1" "${tokenizer_path:-$1}" >/dev/null || kill -ABRT $$
[[ $mode = hang ]] && exec sleep 1000

record() {
    print -rn -- "{\"actualValue\":$2,\"benchmarkModel\":{\"backend\":\"\",\"name\":\"m\",\"quantization\":\"\"},"
    print -rn -- '"deviceInfo":{"arch":"Virtual Phone","availMem":0,"device":"lab","os":"Android 14","totalMem":0},'
    print -rn -- "\"metric\":\"$1\",\"targetValue\":0.0}${3-,}"
}
{
    print -n '['
    if [[ $mode = unloadable ]]; then
        record 'model_load_time(ms)' 3.5
        record load_status 32.0 ''
    else
        record 'avg_inference_latency(ms)' $(wc -l <files/launches).5
        record 'trimmean_inference_latency(ms)' 0.75
        [[ $mode = slow ]] && sleep 1
        record 'model_load_time(ms)' 27.25
        record load_status 0.0
        if [[ -n $tokenizer_path ]]; then
            record load_status 0.0
            record 'llm_model_load_time(ms)' 3375.5
            record 'generate_time(ms)' 8220.25
            record token_per_sec 12.5
        fi
        record 'ram_pss_usage(mb)' 14.0 ''
    fi
    print -n ']'
} >files/benchmark_results.json
exec sleep 1000
