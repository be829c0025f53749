#!/bin/sh
grep -cx 6 answer > /logs/verifier/reward.txt
