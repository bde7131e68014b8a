"""The local target, beside the plain tools that do part of its work."""

from bench import Command, Trial, case, faster, slower

LOG_WORKERS = 8
LOG_BYTES = 1_000_000_000
LINE = "step 1200 | loss 2.3141 | lr 3.0e-04 | grad norm 0.812 | 41,200 tokens/s | 412 ms/step"


@case("local-logs", "job logs, 1 GB from 8 workers, against sed adding the same prefix", runs=3)
def logs(lab):
    def check(stdout):
        assert stdout.stat().st_size == LOG_WORKERS * lines * len(f"[0] {LINE}\n")

    lines = lab.scaled(LOG_BYTES) // LOG_WORKERS // len(f"{LINE}\n")
    (lab.runner.cwd / "log").write_text(f"{LINE}\n" * lines)
    lab.runner("job", "submit", "--name", "talk", "--num-nodes", LOG_WORKERS, "--", "cat", "log")
    lab.runner("job", "wait", "talk")
    script = f'for rank in $(seq 0 {LOG_WORKERS - 1}); do sed "s/^/[$rank] /" log; done'
    peer = Command(["env", "LC_ALL=C", "sh", "-c", script], check)
    return Trial(Command(lab.muster("job", "logs", "talk"), check), peer, [faster(1)])


@case("local-start", "run --num-nodes 64 -- true, against xargs -P64", runs=30)
def start(lab):
    workers = lab.scaled(64)
    (lab.runner.cwd / "ranks").write_text("".join(f"{rank}\n" for rank in range(workers)))
    ours = Command(lab.muster("run", "--num-nodes", workers, "--", "true"))
    return Trial(
        ours, Command(["xargs", "-a", "ranks", "-n1", f"-P{workers}", "true"]), [slower(3)]
    )
