#!/bin/bash
#SBATCH --job-name="a b" -N 2 --ntasks-per-node=4 # a comment
#SBATCH --array=0-15:4,20,22%2
#SBATCH -t 1-02:03:04 --mem-per-cpu=1500M --gres=gpu:h100:8
#SBATCH -o out/%x-%4a.log --export=ALL,A=b,C --mail-type=END
srun train
#SBATCH --late
