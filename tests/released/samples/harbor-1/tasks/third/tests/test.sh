#!/bin/sh
grep -cx 2 answer > /logs/verifier/reward.txt
