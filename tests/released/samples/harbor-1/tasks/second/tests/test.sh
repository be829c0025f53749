#!/bin/sh
grep -cx 10 answer > /logs/verifier/reward.txt
