"""Two ranks under torchrun, with the back end that the argument names."""

import os
import sys

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group(sys.argv[1])

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1).cuda(), device_ids=[rank])
model(torch.full((1, 3), 2.0 * rank, device="cuda")).sum().backward()
assert model.module.weight.grad.tolist() == [[1.0] * 3]

mine = torch.full((2,), rank + 1.0, device="cuda")
everyones = torch.empty(4, device="cuda")
dist.all_gather_into_tensor(everyones, mine)
assert everyones.tolist() == [1, 1, 2, 2]

# Both receive first, which must not keep either from sending.
theirs = torch.empty_like(mine)
for request in [dist.irecv(theirs, 1 - rank), dist.isend(mine, 1 - rank)]:
    request.wait()
assert theirs.tolist() == [2 - rank] * 2

shared = mine if rank == 1 else torch.empty_like(mine)
dist.broadcast(shared, 1)
dist.all_reduce(shared)
assert shared.tolist() == [4, 4]
dist.barrier()
dist.destroy_process_group()
