// litmus: launch formula_stack<<<7, 64>>>(float[448], 19)
// Threads evaluate a postfix formula from a constant table, each with a private stack.
enum Op : unsigned char { Input, Two, Add, Multiply, Divide, Root, Tanh, Copy, Swap };
__constant__ Op formula[19] = {Input, Copy, Multiply, Two, Add, Root, Input, Tanh, Swap, Divide,
                               Input, Two, Divide, Add, Copy, Tanh, Multiply, Two, Add};

__global__ void formula_stack(float *column, int length) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, top = -1;
  float stack[8], x = column[i] + 0.01f * (i + 1);
  for (int pc = 0; pc < length; pc++) {
    switch (formula[pc]) {
      case Input: stack[++top] = x; break;
      case Two: stack[++top] = 2; break;
      case Add: top--; stack[top] += stack[top + 1]; break;
      case Multiply: top--; stack[top] *= stack[top + 1]; break;
      case Divide: top--; stack[top] /= stack[top + 1]; break;
      case Root: stack[top] = sqrtf(stack[top]); break;
      case Tanh: stack[top] = tanhf(stack[top]); break;
      case Copy: top++; stack[top] = stack[top - 1]; break;
      case Swap: {
        float held = stack[top];
        stack[top] = stack[top - 1];
        stack[top - 1] = held;
      }
    }
  }
  column[i] = stack[0];
}
